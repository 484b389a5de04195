"""Finds out who is calling, and has things done as them."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Concatenate, Generic, ParamSpec, TypeVar, cast

from fastapi import Depends, Request, Response
from fastapi.security import HTTPBearer

from gridlite.errors import Denied
from gridlite.gdi.messages.logins import LoginRow
from gridlite_api.session import Session
from gridlite_web.errors import NotLoggedIn
from gridlite_web.service import Service
from gridlite_web.users import accounts
from gridlite_web.users.pool import request_for

MAX_SECRET = 200
READING_METHODS = "GET", "HEAD"
_HOW_TO_LOG_IN = "`gridlite web login` prints a link, and with --token a token for scripts"

Arguments = ParamSpec("Arguments")
Document = TypeVar("Document")


class Reply(Response, Generic[Document]):
    """A document that is JSON already."""

    media_type = "application/json"

    def document(self) -> Document:
        return cast(Document, json.loads(bytes(self.body)))


@dataclass(frozen=True)
class Caller:
    service: Service
    user: str
    # Both are empty behind a proxy that has logged the user in.
    secret: str
    login: LoginRow | None
    only_reads: bool

    async def run(
        self,
        operation: Callable[Concatenate[Session, Arguments], Document],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Reply[Document]:
        """Calls a function of `gridlite_web.operations` in a process that runs as this user."""
        request = request_for(operation, self.only_reads, *arguments, **keywords)
        try:
            return Reply(await self.service.workers.call(self.user, self.secret, request))
        finally:
            if not self.only_reads:
                self.service.jobs.index.forget_searches(self.user)


async def identify(service: Service, request: Request) -> Caller:
    settings, only_reads = service.settings, request.method in READING_METHODS
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    secret = secret.strip()
    # A proxy may pass on a token of its own.
    if scheme.lower() == "bearer" and (secret.startswith("glw_") or not settings.user_header):
        login = await check_login(service, secret)
        return Caller(service, login.user, secret, login, only_reads)
    names = request.headers.getlist(settings.user_header) if settings.user_header else []
    if len(names) != 1 or not names[0]:
        raise NotLoggedIn("you are not logged in", _HOW_TO_LOG_IN)
    # The browser shows the proxy its credentials unasked, but no other site can add a header.
    if not only_reads and "x-requested-with" not in request.headers:
        raise Denied("a change needs a token, or the header X-Requested-With")
    await asyncio.to_thread(accounts.account_of, names[0], may_be_system=False)
    return Caller(service, names[0], "", None, only_reads)


async def check_login(service: Service, secret: str) -> LoginRow:
    if not (0 < len(secret) <= MAX_SECRET and secret.isascii()):
        raise NotLoggedIn("that is not a token", _HOW_TO_LOG_IN)
    return await service.master.run(
        lambda session: accounts.check_secret(session, service.settings, secret)
    )


_BEARER = HTTPBearer(auto_error=False, description="From `gridlite web login --token`")


async def _caller(request: Request, _: Annotated[object, Depends(_BEARER)]) -> Caller:
    """`guards` has identified them, before any of the request's body was read."""
    return cast(Caller, request.state.caller)


Who = Annotated[Caller, Depends(_caller)]
