"""`gridlite web login`, `tokens` and `revoke`."""

from argparse import Namespace

from gridlite.errors import Refusal
from gridlite.formats.dates import show_moment
from gridlite.gdi.messages.logins import (
    BROWSER_SECONDS,
    LIST_LOGINS,
    NEW_LOGIN,
    REVOKE_LOGINS,
    TOKEN_SECONDS,
    ListLogins,
    NewLogin,
    RevokeLogins,
)
from gridlite.system import web_address
from gridlite.text import counted, printable
from gridlite_api.documents import login_document
from gridlite_api.session import Session
from gridlite_cli.common.output import advise, out
from gridlite_cli.render.json_output import print_document
from gridlite_cli.render.tables import print_table

MAX_LABEL = 200


def login(options: Namespace) -> int:
    session = Session()
    own = "" if options.token else web_address.own_server(session.cell)
    label = options.label or (web_address.label(session.cell, own) if own else "")
    if len(label) > MAX_LABEL:
        raise Refusal(f"a label may have {MAX_LABEL} characters", status=2)
    request = NewLogin(
        kind="token" if options.token else "link",
        seconds=options.valid or (TOKEN_SECONDS if options.token else BROWSER_SECONDS),
        read_only=options.read_only,
        label=label,
    )
    made = session.call(NEW_LOGIN, request)
    if options.token:
        out(made.secret)
    elif url := own or made.url.rstrip("/"):
        out(web_address.link(url, made.secret))
        advise(f"the link works once, until {show_moment(made.login.expires_at)}")
    else:
        session.call(REVOKE_LOGINS, RevokeLogins(ids=(made.login.id,)))
        raise Refusal(
            "no web server is known to link to",
            "`gridlite web` starts one of your own; a site's is named by WEB_URL in qmaster_params",
        )
    return 0


def show(options: Namespace) -> int:
    logins = Session().call(LIST_LOGINS, ListLogins(user=options.user or ""))
    if options.json:
        print_document(tokens=map(login_document, logins))
    elif not logins:
        out("There are no logins. `gridlite web login` makes one.")
    else:
        rows = [
            [
                *(each.id, printable(each.user), each.kind, "read" if each.read_only else "all"),
                *(each.host, show_moment(each.expires_at), printable(each.label)),
            ]
            for each in logins
        ]
        print_table(["id", "user", "kind", "rights", "made on", "expires", "label"], rows, "<" * 7)
    return 0


def revoke(options: Namespace) -> int:
    if bool(options.names) == options.all:
        raise Refusal("name some logins, or give --all", "`gridlite web tokens` lists them", 2)
    request = RevokeLogins(user=options.user or "", ids=tuple(options.names) or None)
    out(f"revoked {counted(len(Session().call(REVOKE_LOGINS, request)), 'login')}")
    return 0
