"""Requests about logins to `gridlite web`. A reply with a secret is never cached or logged."""

import secrets

from gridlite.errors import OutOfService
from gridlite.gdi.messages.logins import (
    ListLogins,
    LoginRow,
    MadeLogin,
    NewLogin,
    OfSecret,
    RevokeLogins,
)
from gridlite.text import some_of
from gridlite_master.core.requests import logins
from gridlite_master.core.state.effects import Topic
from gridlite_master.handlers import audit
from gridlite_master.handlers.call import Call


def _new_secret(call: Call) -> str:
    if reason := call.master.engine.unwritable_reason:
        raise OutOfService(f"error: {reason}", "the master makes no login until that ends")
    # The prefix lets people, and scanners of repositories, tell what they have found.
    return f"glw_{secrets.token_hex(24)}"


async def new_login(call: Call, request: NewLogin) -> MadeLogin:
    secret = _new_secret(call)
    with call.transaction() as cluster:
        login = logins.add(cluster, call.caller, request, secrets.token_hex(4), secret)
    audit.note(call, f"made the web {login.kind} {login.id}", "own_jobs")
    return await _made(call, secret, login)


async def redeem_link(call: Call, request: OfSecret) -> MadeLogin:
    secret = _new_secret(call)
    with call.transaction() as cluster:
        login = logins.redeem(cluster, call.caller, request.secret, secret)
    return await _made(call, secret, login)


async def _made(call: Call, secret: str, login: LoginRow) -> MadeLogin:
    await call.master.engine.durable()
    url = call.cluster.config.settings.qmaster_params.get("WEB_URL", "")
    return MadeLogin(secret=secret, login=login, url=url)


def check_login(call: Call, request: OfSecret) -> LoginRow:
    return logins.check(call.cluster, call.caller, request.secret)


def list_logins(call: Call, request: ListLogins) -> list[LoginRow]:
    return logins.listed(call.cluster, call.caller, request)


def revoke_logins(call: Call, request: RevokeLogins) -> list[str]:
    with call.transaction() as cluster:
        ids = logins.revoke(cluster, call.caller, request)
    if ids:
        topic: Topic = "own_jobs" if request.user in ("", call.caller.user) else "change"
        audit.note(call, f"revoked the web logins {some_of(ids)}", topic)
    return ids
