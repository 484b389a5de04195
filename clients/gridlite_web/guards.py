"""What every request passes before it reaches a route, and the headers of every response."""

import asyncio
import contextlib
import ipaddress
import logging
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gridlite.errors import Denied, Refusal
from gridlite.text import printable
from gridlite_api.documents import plain
from gridlite_web.auth import READING_METHODS, identify
from gridlite_web.errors import STATUS_OF_CODE, TooLarge, TooSlow
from gridlite_web.service import Service

log = logging.getLogger(__name__)

API = "/api/v1"
# The only routes of the API that need no login.
OPEN_ROUTES = f"{API}/openapi.json", f"{API}/login"
# A read-only login may still end itself.
LOGOUT = f"{API}/logout"
# Above the largest script, as JSON.
MAX_BODY = 12 << 20
SMALL_BODY = 64 << 10
BODY_SECONDS = 60
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def error_response(code: str, message: str, hint: str = "") -> Response:
    status = STATUS_OF_CODE.get(code, 400)
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "2"}}.get(status)
    document = {"error": {"code": code, "message": message, "hint": hint}}
    return JSONResponse(plain(document), status, {"Retry-After": "2"} if status == 503 else headers)


class Guards:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service
        self._site = urlsplit(service.settings.site.lower())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        has_begun = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun, headers = True, MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            await self._serve(Request(scope, receive), send_with_headers)
            return
        except Refusal as refusal:
            response = error_response(refusal.code, refusal.message, refusal.hint)
        except Exception:
            log.exception("internal error in %s", printable(scope["path"][:200]))
            response = error_response("internal", "an internal error", "the server's log has it")
        if not has_begun:
            await response(scope, receive, send_with_headers)

    async def _serve(self, request: Request, send: Send) -> None:
        service, path = self._service, request.scope["path"]
        self._check_host(request)
        with contextlib.ExitStack() as held:
            user, most = "", SMALL_BODY
            if path.startswith("/api/"):
                self._check_origin(request)
            if path.startswith("/api/") and path not in OPEN_ROUTES:
                caller = request.state.caller = await identify(service, request)
                is_read_only = caller.login and caller.login.read_only
                if is_read_only and request.method not in READING_METHODS and path != LOGOUT:
                    raise Denied("this login is read-only", "`gridlite web login` makes a full one")
                user, most = caller.user, MAX_BODY
                held.enter_context(service.requests.taken(user))
            if (body := await self._read_body(request, user, most, held)) is not None:
                await self._app(request.scope, _replaying(body, request.receive), send)

    def _check_host(self, request: Request) -> None:
        """Another site can point its own name at this server, and so pass for the same origin."""
        host = _name_in(request.headers.get("host", "").lower())
        if not (host in ("localhost", self._site.hostname) or _is_address(host)):
            usual = self._site.geturl() or "the address that `gridlite web` printed"
            raise Denied(f'this server does not answer to the name "{host[:100]}"', f"use {usual}")

    def _check_origin(self, request: Request) -> None:
        headers, site = request.headers, self._site
        own = f"{request.scope['scheme']}://{headers['host']}", f"{site.scheme}://{site.netloc}"
        if kind := headers.get("sec-fetch-site"):
            is_own = kind in ("same-origin", "none")
        else:
            is_own = headers.get("origin", own[0]).lower() in map(str.lower, own)
        if not is_own:
            raise Denied("requests from the pages of other sites are refused")

    async def _read_body(
        self, request: Request, user: str, most: int, held: contextlib.ExitStack
    ) -> bytes | None:
        """None if the client has gone."""
        body, too_large = bytearray(), TooLarge(f"a request may have {most >> 10} KiB at most")
        if int(request.headers.get("content-length", 0)) > most:
            raise too_large
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while (message := await request.receive())["type"] == "http.request":
                    was_small = len(body) <= SMALL_BODY
                    body += message.get("body", b"")
                    if len(body) > most:
                        raise too_large
                    if was_small and len(body) > SMALL_BODY:
                        held.enter_context(self._service.uploads.taken(user))
                    if not message.get("more_body"):
                        return bytes(body)
        except TimeoutError:
            raise TooSlow(f"the request did not arrive within {BODY_SECONDS} s") from None
        return None


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _name_in(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _is_address(host: str) -> bool:
    """An address cannot be pointed anywhere else, as a name can."""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
