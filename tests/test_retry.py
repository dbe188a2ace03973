import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from surfacevis.annotation.client import Client
from surfacevis.errors import TryLaterError
from surfacevis.retry import TransientError, retry


def waits_until_given_up(error, tries):
    waits = []

    def attempt():
        raise error

    with pytest.raises(type(error)):
        retry(attempt, tries=tries, first_wait_s=1, wait=lambda _, seconds: waits.append(seconds))
    return waits


@pytest.mark.parametrize(
    ("error", "tries", "waits"),
    [
        (TransientError(), 8, [1, 2, 4, 8, 16, 20, 20]),
        (TransientError(retry_after_s=7), 3, [7, 7]),
        (TransientError(retry_after_s=121), 3, []),
        (ValueError(), 3, []),
    ],
)
def test_waits_double_unless_the_server_names_one(error, tries, waits):
    assert waits_until_given_up(error, tries) == waits


class Unavailable(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.methods.append(self.command)
        self.send_error(503)

    do_POST = do_GET

    def log_message(self, *_):
        pass


def test_label_studio_is_asked_again_but_never_sent_a_post_twice():
    with HTTPServer(("127.0.0.1", 0), Unavailable) as server:
        server.methods = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        client = Client(f"http://127.0.0.1:{server.server_port}", "a-token-for-tests")
        try:
            for request in (client.get, client.post):
                with pytest.raises(TryLaterError, match="status 503"):
                    request("/api/projects")
        finally:
            server.shutdown()
    assert server.methods == ["GET", "GET", "GET", "POST"]


def test_label_studio_that_does_not_listen_means_try_later():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(TryLaterError, match="Cannot reach"):
            Client(f"http://127.0.0.1:{unused.getsockname()[1]}", "a-token-for-tests").post("/api/projects")
