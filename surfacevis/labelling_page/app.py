"""The labelling page's routes, and its protection against requests from other web sites."""

import mimetypes
from collections.abc import Callable
from typing import Annotated, TypeVar

from flask import Flask, Response, abort, request, send_file
from pydantic import BaseModel, Field, ValidationError
from werkzeug.exceptions import HTTPException

from surfacevis.annotation.desk import Choice, Desk
from surfacevis.datasets.job import Job
from surfacevis.errors import UserError, explain
from surfacevis.labelling_page.background import Background
from surfacevis.labelling_page.content import Content, Json

LOOPBACK = "127.0.0.1"
_MAX_REQUEST_BYTES = 1_000_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
Body = TypeVar("Body", bound=BaseModel)

mimetypes.add_type("text/javascript", ".js")  # Windows may call it plain text, which browsers refuse to run


class _Choices(BaseModel, allow_inf_nan=False):
    choices: list[Choice]


class _Receipt(BaseModel):
    receipt: int


class _Held(BaseModel):
    held: Annotated[set[str], Field(max_length=10_000)]


def create_app(job: Job, desk: Desk, background: Background, progress: Callable[[], Json]) -> Flask:
    """`progress` returns the progress of the whole version, for the page's header."""
    app, content = Flask(__name__), Content(job, desk)
    app.config.update(TRUSTED_HOSTS=[LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=_MAX_REQUEST_BYTES)
    app.before_request(_refuse_other_sites)
    app.after_request(_with_headers)
    app.register_error_handler(Exception, _as_message)

    def recorded(receipt: int) -> Json:
        background.wake()
        return {"receipt": receipt}

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/photos/<key>")
    def photo(key: str) -> Response:
        path = content.photos.get(key)
        return send_file(path, "image/jpeg") if path and path.is_file() else abort(404)

    @app.get("/api/setup")
    def setup() -> Json:
        return content.setup()

    @app.post("/api/tasks")
    def tasks() -> Json:
        # Read `busy` before the tasks. Otherwise a round that finishes in between would look like "nothing left".
        state = {"busy": background.is_busy, "step": background.latest_step, "problem": background.problem}
        return state | content.tasks(_body(_Held).held) | progress()

    @app.get("/api/labels")
    def labels() -> Json:
        return content.labels(request.args.get("name"), request.args.get("after", ""))

    @app.post("/api/answers")
    def answer() -> Json:
        return recorded(desk.answer(_body(_Choices).choices))

    @app.post("/api/corrections")
    def correct() -> Json:
        return recorded(desk.correct(_body(_Choices).choices))

    @app.post("/api/undo")
    def undo() -> Json:
        receipt = _body(_Receipt).receipt
        desk.undo(receipt)
        return recorded(receipt)

    return app


def _body(shape: type[Body]) -> Body:
    try:
        return shape.model_validate(request.get_json())
    except ValidationError:
        raise UserError("The page sent something that this server does not understand. Reload the page.") from None


def _refuse_other_sites() -> None:
    """A web site that is open in the same browser can reach loopback too. It may only link to the page."""
    own_origin = f"http://{request.host}"
    is_foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    if request.headers.get("Origin", own_origin) != own_origin or (is_foreign and request.path != "/"):
        abort(403, "Only the labelling page itself may make this request.")


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


def _as_message(error: Exception) -> tuple[Json, int]:
    if isinstance(error, HTTPException):
        return {"error": error.description}, error.code or 500
    return {"error": explain(error)}, 400 if isinstance(error, UserError) else 500
