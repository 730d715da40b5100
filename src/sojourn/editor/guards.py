"""What every request must pass. Any page in the user's browser, and any user of the machine, can reach loopback."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sojourn.editor.wire import Refusal

MAX_REQUEST_BYTES = 64 * 2**20

RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Keys:
    """The launch token, and a ticket that stands in for it once.

    The browser is started with the ticket, because other users of the machine can read a command line.
    """

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)
        self.ticket = secrets.token_urlsafe(24)

    def admit(self, authorization: str) -> bool:
        offered = authorization.removeprefix("Bearer ").encode()
        if secrets.compare_digest(offered, self.ticket.encode()):
            self.ticket = self.token
            return True
        return secrets.compare_digest(offered, self.token.encode())


class Guards:
    def __init__(self, app: ASGIApp, port: int, keys: Keys) -> None:
        self.app = app
        self.hosts = {f"{name}:{port}" for name in ("127.0.0.1", "localhost")}
        self.keys = keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(RESPONSE_HEADERS)
            await send(message)

        if scope["type"] == "http":
            try:
                self.check(scope["method"], Headers(scope=scope))
            except Refusal as refusal:
                return await JSONResponse({"message": str(refusal)}, refusal.status)(scope, receive, with_headers)
        await self.app(scope, receive, with_headers)

    def check(self, method: str, headers: Headers) -> None:
        if (host := headers.get("host")) not in self.hosts:
            raise Refusal(421, "the editor answers only at 127.0.0.1 and localhost")
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            raise Refusal(403, "the request comes from another site")
        if method in ("GET", "HEAD"):  # These give only the editor's own files, which are the same for everyone.
            return
        if not self.keys.admit(headers.get("authorization", "")):
            raise Refusal(401, "the token is missing or wrong; open the address that sojourn edit printed")
        # The HTTP server holds a body to its stated length, so this bounds it before any is read.
        if "transfer-encoding" in headers:
            raise Refusal(411, "a request must state its length")
        if int(headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            raise Refusal(413, f"the request is larger than the limit of {MAX_REQUEST_BYTES >> 20} MiB")
