"""Logging in and out. A new token can be had only at the shell, where the kernel names its user."""

from typing import Annotated

from fastapi import APIRouter, Path, Request
from pydantic import Field

from gridlite.errors import NotFound, Refusal
from gridlite.gdi.messages.logins import REDEEM_LINK, MadeLogin, OfSecret
from gridlite_api.documents import login_document
from gridlite_api.session import Session
from gridlite_web import shapes
from gridlite_web.auth import MAX_SECRET, Reply, Who
from gridlite_web.errors import NotLoggedIn
from gridlite_web.operations import cluster
from gridlite_web.routes.parameters import Body, reply
from gridlite_web.service import Service
from gridlite_web.users import accounts

routes = APIRouter(tags=["logins"])


class Link(Body):
    secret: str = Field(max_length=MAX_SECRET, description="What follows login= in the link")


@routes.post("/login", response_model=shapes.NewLogin)
async def log_in(request: Request, link: Link) -> Reply[shapes.NewLogin]:
    """Uses up a link from `gridlite web login`."""
    service: Service = request.app.state.service

    def redeem(session: Session) -> MadeLogin:
        try:
            made = session.call(REDEEM_LINK, OfSecret(secret=link.secret))
        except NotFound as refusal:
            raise NotLoggedIn(refusal.message, refusal.hint) from None
        accounts.admit(session, service.settings, made.login)
        return made

    made = await service.master.run(redeem)
    return reply(shapes.NewLogin(token=made.secret, login=login_document(made.login)))


@routes.post("/logout", response_model=shapes.Revoked)
async def log_out(who: Who) -> Reply[shapes.Revoked]:
    """Revokes the token of this request."""
    if not who.login:
        raise Refusal("your site's sign-on has logged you in, so log out there")
    return await who.run(cluster.revoke, who.login.id)


@routes.get("/me", response_model=shapes.Me)
async def show_me(who: Who) -> Reply[shapes.Me]:
    return await who.run(cluster.me, login_document(who.login) if who.login else None)


@routes.get("/tokens", response_model=shapes.Logins)
async def list_tokens(who: Who) -> Reply[shapes.Logins]:
    return await who.run(cluster.logins)


@routes.delete("/tokens/{id}", response_model=shapes.Revoked)
async def revoke_token(who: Who, id: Annotated[str, Path(max_length=200)]) -> Reply[shapes.Revoked]:
    return await who.run(cluster.revoke, id)
