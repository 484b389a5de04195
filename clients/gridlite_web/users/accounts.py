"""Decides for whom this server may act. Both the server and the spawner do, each for itself."""

import os
import pwd

from gridlite.errors import Denied, NotFound
from gridlite.gdi.messages.logins import CHECK_LOGIN, LoginRow, OfSecret
from gridlite.system.own_user import own_name
from gridlite_api.session import Session
from gridlite_web.errors import NotLoggedIn
from gridlite_web.settings import Settings

# Below this, as on every common distribution, are the accounts of root and of daemons.
FIRST_ORDINARY_UID = 1000


def check_secret(session: Session, settings: Settings, secret: str) -> LoginRow:
    try:
        login = session.call(CHECK_LOGIN, OfSecret(secret=secret))
    except NotFound as refusal:
        raise NotLoggedIn(refusal.message, refusal.hint) from None
    admit(session, settings, login)
    return login


def admit(session: Session, settings: Settings, login: LoginRow) -> None:
    if not settings.site:
        if login.user != own_name():
            hint = "`gridlite web` starts one of your own"
            raise Denied(f"this server is only for {own_name()}, who started it", hint)
        return
    # Root on any host can claim to be the master's user, say, whose files are on this host.
    is_trusted = login.is_from_admin_host or login.host.lower() == session.cell.host.lower()
    account_of(login.user, may_be_system=is_trusted)


def account_of(user: str, may_be_system: bool) -> pwd.struct_passwd:
    try:
        account = pwd.getpwnam(user)
    except (KeyError, ValueError):
        raise Denied(f'the web server\'s host knows no user "{user[:100]}"') from None
    if os.path.basename(account.pw_shell) in ("nologin", "false"):
        raise Denied(f"the account {user} may not log in: its shell is {account.pw_shell}")
    if account.pw_uid < FIRST_ORDINARY_UID and not may_be_system:
        hint = "use a link or a token from `gridlite web login` on an admin host"
        raise Denied(f"{user} is a system account", hint)
    return account
