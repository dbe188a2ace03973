"""The labelling page's HTTP server."""

import socket
from collections.abc import Callable
from threading import Thread
from typing import Any

from werkzeug.serving import WSGIRequestHandler, make_server

from surfacevis.annotation.desk import Desk
from surfacevis.datasets.job import Job
from surfacevis.errors import UserError
from surfacevis.labelling_page.app import LOOPBACK, create_app
from surfacevis.labelling_page.background import Background, Work
from surfacevis.labelling_page.content import Json

USUAL_PORT = 8765


class _QuietHandler(WSGIRequestHandler):
    def log(self, *_: Any) -> None:
        pass


class LabellingPage:
    """Starts serving in background threads when it is created. Stops at `close` or at the end of a `with` block."""

    def __init__(self, job: Job, desk: Desk, work: Work, progress: Callable[[], Json], port: int | None) -> None:
        self.annotator = desk.name
        self._background = Background(work)
        app = create_app(job, desk, self._background, progress)
        with _listen(port) as listener:
            port = listener.getsockname()[1]
            self._server = make_server(
                LOOPBACK, port, app, threaded=True, request_handler=_QuietHandler, fd=listener.fileno()
            )
        self.url = f"http://{LOOPBACK}:{port}/"
        self._background.start()
        self._thread = Thread(target=self._server.serve_forever, args=[0.1], daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Block until it is closed."""
        self._thread.join()

    def close(self) -> None:
        self._server.shutdown()
        self._background.stop()

    def __enter__(self) -> "LabellingPage":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _listen(port: int | None) -> socket.socket:
    """The usual port if it is free, so that an open tab finds a restarted server again."""
    try:
        return socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError:
        if port is None:
            return socket.create_server((LOOPBACK, 0))
        raise UserError(f"Port {port} is in use, or not allowed. Give another with --port, or omit --port.") from None
