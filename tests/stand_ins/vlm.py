"""A stand-in for an OpenAI-compatible server. It is no model: it rates generated photos by their grain."""

import base64
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from PIL import Image


def completion(content, tokens=700, finish_reason="stop"):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": content}}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": tokens, "completion_tokens": 7}}


def pictures_in(body):
    urls = [part["image_url"]["url"] for part in body["messages"][0]["content"] if part["type"] == "image_url"]
    return [Image.open(io.BytesIO(base64.b64decode(url.removeprefix("data:image/jpeg;base64,")))) for url in urls]


def rate_by_grain(body):
    grain = np.asarray(pictures_in(body)[-1].convert("L")).std()
    return completion(json.dumps({"quality": "bad" if grain > 15 else "good"}))


class VlmServer(ThreadingHTTPServer):
    """A context manager. `script` holds (status, JSON) replies that are sent first; `answer` makes the rest."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.answer, self.bodies, self.keys = [], rate_by_grain, [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.bodies.append(body)
        server.keys.append(self.headers["Authorization"])
        if self.path != "/v1/chat/completions":
            status, reply = 404, {"error": "no such path"}
        else:
            status, reply = server.script.pop(0) if server.script else server.answer(body)
        content = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
