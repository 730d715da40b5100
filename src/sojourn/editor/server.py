"""The editor's routes, and serving them on loopback."""

import inspect
import json
import logging
import mimetypes
import socket
from pathlib import Path
from typing import Any, get_args, get_origin

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

import sojourn
from sojourn import editing
from sojourn.editor import wire
from sojourn.editor.calls import Calls
from sojourn.editor.folder import Folder
from sojourn.editor.guards import Guards, Keys
from sojourn.editor.jobs import Jobs
from sojourn.editor.workers import Workers

LOOPBACK = "127.0.0.1"
USUAL_PORTS = range(20000, 30000)
MAX_CONNECTIONS = 200

mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise, and browsers then refuse modules.


class Editor:
    """A server for one folder. It holds its port from the start, so its address can be opened at once."""

    def __init__(self, folder: Path, file: str = "", port: int | None = None) -> None:
        self.folder = Folder(folder)
        self.keys = Keys()
        self.calls = Calls(self.folder, file, self.keys.token)
        self.workers = Workers(self.folder.root)
        self.socket = self._listening(port)
        self.port: int = self.socket.getsockname()[1]
        app = Starlette(
            routes=[
                Route("/call/{name}", self._call, methods=["POST"]),
                Route("/job/{name}", self._job, methods=["POST"]),
                Mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True)),
            ],
            middleware=[Middleware(Guards, self.port, self.keys)],
            exception_handlers=dict.fromkeys(
                (wire.Refusal, sojourn.SojournError, OSError, ValueError, ClientDisconnect), self._refuse
            ),
            lifespan=self.workers.running,
        )
        self.server = uvicorn.Server(
            uvicorn.Config(
                app, log_level="error", ws="none", limit_concurrency=MAX_CONNECTIONS, timeout_graceful_shutdown=1
            )
        )

    def address(self, once: bool = False) -> str:
        """The key is in the fragment, which a browser never sends."""
        return f"http://{LOOPBACK}:{self.port}/#{self.keys.ticket if once else self.keys.token}"

    def serve(self) -> None:
        def is_news(_: logging.LogRecord) -> bool:  # That Ctrl-C broke off a request is not.
            return not self.server.should_exit

        (log := logging.getLogger("uvicorn.error")).addFilter(is_news)
        try:
            self.server.run([self.socket])
        finally:
            log.removeFilter(is_news)

    def _listening(self, port: int | None) -> socket.socket:
        """A browser keeps unsaved edits by port, so a folder gets the same one each time that it is free."""
        if port is not None:
            return socket.create_server((LOOPBACK, port))
        try:
            return self._listening(USUAL_PORTS[int(self.folder.identity, 16) % len(USUAL_PORTS)])
        except OSError:
            return self._listening(0)

    async def _call(self, request: Request) -> Response:
        def answer(body: bytes) -> Response:
            name, arguments = request.path_params["name"], wire.decoded(body)
            _check(Calls, name, arguments)
            with editing.confined_to(self.folder.root):
                return Response(json.dumps(getattr(self.calls, name)(**arguments)), media_type="application/json")

        return await run_in_threadpool(answer, await request.body())

    async def _job(self, request: Request) -> Response:
        name, arguments = request.path_params["name"], await run_in_threadpool(wire.decoded, await request.body())
        study = {key: arguments.pop(key, None) for key in ("path", "document", "revision")}
        _check(Jobs, name, arguments)
        study["path"] = str(self.folder.locate(str(study["path"] or "study.yaml")))
        return StreamingResponse(self.workers.results({**arguments, **study, "job": name}), media_type="text/plain")

    async def _refuse(self, request: Request, error: Exception) -> Response:
        message = self.folder.relative(getattr(error, "strerror", None) or str(error))
        return Response(json.dumps({"message": message}), getattr(error, "status", 400), media_type="application/json")


def _check(owner: type, method: str, arguments: dict[str, Any]) -> None:
    """Refuse anything but a public method with the arguments that its signature asks for."""
    if method.startswith("_") or method not in vars(owner):
        raise wire.Refusal(404, f"there is no route {method}")
    parameters = dict(list(inspect.signature(vars(owner)[method]).parameters.items())[1:])
    if parameters.keys() != arguments.keys():
        raise wire.Refusal(400, f"the request must hold {', '.join(parameters) or 'nothing'}")
    for name, parameter in parameters.items():
        if not _is(arguments[name], parameter.annotation):
            raise wire.Refusal(400, f"'{name}' is of the wrong type")


def _is(value: Any, kind: Any) -> bool:
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (list, dict):
        entries = value.values() if isinstance(value, dict) else value
        return isinstance(value, origin) and all(_is(entry, inner[-1]) for entry in entries)
    if inner:
        return any(_is(value, option) for option in inner)
    return kind is Any or isinstance(value, int | float if kind is float else kind)
