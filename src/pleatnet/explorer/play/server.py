"""The server behind play. It keeps no points, reads no file for a request, and is local only."""

import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from pleatnet.errors import PleatnetError
from pleatnet.explorer.page import fill_template, to_json
from pleatnet.explorer.play.board import (
    MAX_POINTS,
    SHAPES,
    Board,
    create_blank_board,
    create_shape_board,
)
from pleatnet.explorer.play.builder import Builder, SupersededError
from pleatnet.explorer.play.sketch import Sketch
from pleatnet.explorer.routes import TITLES, RouteKind

_ADDRESS = "127.0.0.1"
_WEB_DIRECTORY = Path(__file__).resolve().with_name("web")
_BYTES_PER_POINT = 200
_ROUTE_KIND_RULE = "<any(paper, pleat, search):route_kind>"


def open_server(board: Board, ports: Sequence[int] = (0,)) -> BaseWSGIServer:
    """Listen on 127.0.0.1, at the first free one of `ports`, where 0 is any.

    Call `serve_forever` on the result.
    """
    # The socket is opened here, as werkzeug would end the process if its port were taken.
    try:
        listener = socket.create_server((_ADDRESS, ports[0]))
    except OSError:
        if len(ports) == 1:
            raise
        return open_server(board, ports[1:])
    with listener:
        options: dict[str, Any] = {"threaded": True, "request_handler": _QuietRequestHandler}
        return make_server(_ADDRESS, 0, create_app(board), fd=listener.fileno(), **options)


def create_app(board: Board) -> Flask:
    """Return the application that serves the page, starting from `board`, and builds its nets."""
    app = Flask(__name__, static_folder=None, template_folder=None)
    app.config.update(
        TRUSTED_HOSTS=[_ADDRESS, "localhost"], MAX_CONTENT_LENGTH=MAX_POINTS * _BYTES_PER_POINT
    )
    app.before_request(_refuse_other_sites)
    app.after_request(_forbid_framing)
    builder = Builder()
    # By browser tab, the sketch of the only search that is still current.
    searches: dict[str, Sketch] = {}

    @app.get("/")
    def get_page() -> str:
        shapes = {name: create_shape_board(name) for name in SHAPES}
        is_user_board = board not in shapes.values()
        start = {
            "board": board,
            "own": is_user_board,
            "shapes": shapes,
            "blank": create_blank_board(),
        }
        payload = start | {"mostPoints": MAX_POINTS, "titles": list(TITLES.values())}
        values = {"extent": "", "row_word": "point", "several_routes": True, "dial": True}
        return fill_template(_WEB_DIRECTORY, "play.html", payload, "Play", **start, **values)

    @app.post("/nets")
    def build_nets() -> Response:
        searches.pop(request.args.get("tab", ""), None)
        return _build_json_response(builder.build_quick_routes(Sketch(request.json)))

    @app.post("/search")
    def search_net() -> Response:
        tab = request.args.get("tab", "")
        searches[tab] = sketch = Sketch(request.json)
        return _build_json_response(
            builder.build_route(sketch, "search", lambda: searches.get(tab) is not sketch)
        )

    @app.post(f"/model/{_ROUTE_KIND_RULE}")
    def download_model(route_kind: RouteKind) -> Response:
        return Response(
            builder.build_model_file(Sketch(request.json), route_kind), mimetype="application/json"
        )

    @app.post(f"/page/{_ROUTE_KIND_RULE}")
    def download_page(route_kind: RouteKind) -> str:
        return builder.build_page(Sketch(request.json), route_kind)

    @app.errorhandler(PleatnetError)
    def handle_input_error(error: PleatnetError) -> Response:
        return _build_json_response({"problem": str(error)}, 422)

    @app.errorhandler(SupersededError)
    def handle_superseded_search(_: SupersededError) -> Response:
        return Response(status=204)

    @app.errorhandler(HTTPException)
    def handle_http_error(error: HTTPException) -> Response:
        too_long = f"Play takes at most {MAX_POINTS:,} points."
        return _build_json_response(
            {"problem": too_long if error.code == 413 else error.description}, error.code
        )

    return app


def _build_json_response(content: Any, status: int | None = 200) -> Response:
    return Response(to_json(content), status, mimetype="application/json")


def _refuse_other_sites() -> None:
    """Reject a request from any other origin, which any page in the user's browser could send."""
    own_origin = f"http://{request.host}"
    is_cross_site = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    if is_cross_site or request.headers.get("Origin", own_origin) != own_origin:
        abort(403, "Only the page that this server sent may use it. Type its address in a new tab.")


def _forbid_framing(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = "frame-ancestors 'none'"
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Cache-Control"] = "no-store"
    return response


class _QuietRequestHandler(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Stay silent: dragging a point makes many requests a second."""
