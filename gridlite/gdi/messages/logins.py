"""Logins to `gridlite web`. The master makes them, so a user can get one on any submit host."""

from typing import Annotated, Literal

from gridlite.gdi.message import Constraints, Message, Method

# A link works once, and becomes a browser's login. A token is for scripts.
LoginKind = Literal["link", "browser", "token"]
# How long each lasts, unless its user says otherwise.
BROWSER_SECONDS, TOKEN_SECONDS = 7 * 86400, 30 * 86400
Word = Annotated[str, Constraints(max_length=200)]


class NewLogin(Message):
    kind: Literal["link", "token"]
    seconds: Annotated[float, Constraints(gt=0, le=366 * 86400)]
    read_only: bool = False
    label: Word = ""


class LoginRow(Message):
    # No secret: it names the login in lists.
    id: str
    user: str
    kind: LoginKind
    read_only: bool
    label: str
    # Where the kernel named its user, and whether that is an admin host.
    host: str
    is_from_admin_host: bool
    made_at: float
    expires_at: float


class MadeLogin(Message):
    secret: str
    login: LoginRow
    # WEB_URL of qmaster_params.
    url: str


class OfSecret(Message):
    secret: Word


class ListLogins(Message):
    # By default the caller. Only a manager may name another, or "*" for all.
    user: str = ""


class RevokeLogins(ListLogins):
    # None for all of that user's.
    ids: Annotated[tuple[Word, ...], Constraints(max_length=1000)] | None


NEW_LOGIN = Method("new_login", NewLogin, MadeLogin)
# For these two the secret is the proof, whoever brings it.
REDEEM_LINK = Method("redeem_link", OfSecret, MadeLogin)
CHECK_LOGIN = Method("check_login", OfSecret, LoginRow)
LIST_LOGINS = Method("list_logins", ListLogins, list[LoginRow])
# The reply has the ids of those that were revoked.
REVOKE_LOGINS = Method("revoke_logins", RevokeLogins, list[str])
