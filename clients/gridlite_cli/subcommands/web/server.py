"""`gridlite web` and `gridlite web install`: run the server here, or as a systemd unit."""

import json
import os
import re
from argparse import Namespace
from urllib.parse import urlsplit

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.gdi.messages.config import EDIT_CONFIG, Edit
from gridlite.model.config.parameters import web_url
from gridlite.model.config.store import GLOBAL
from gridlite.system.health import closed_to_users
from gridlite.system.launchers import command_to_run
from gridlite_api.session import Session
from gridlite_cli.common.output import advise, out
from gridlite_cli.subcommands.admin import services

USUAL_SOCKET = "/run/gridlite-web/http"
UNIT_USER = "gridlite-web"
_OF_SITES = "listen", "cert", "key", "proxy", "socket", "user_header", "run_as"


def serve(options: Namespace) -> int:
    cell = Cell.find()
    command = [*command_to_run("gridlite_web.main"), json.dumps(_settings(cell, options))]
    os.execve(command[0], command, os.environ | {"SGE_ROOT": cell.root})


def install(options: Namespace) -> int:
    if not options.site:
        raise Refusal("give --site, with the address at which users will reach it", status=2)
    cell = Cell.find()
    settings = _settings(cell, options)
    if not services.are_possible():
        raise Refusal("this host has no systemd", "run the same command without `install`")
    settings["run_as"] = options.run_as or services.system_user(UNIT_USER).pw_name
    services.install(cell, "web", json.dumps(settings))
    url = settings["site"]
    out(f"gridlite-web.service serves {url}. Users get a link from `gridlite web login`.")
    try:
        _tell_master(Session(cell), str(url))
    except Refusal as refusal:
        advise(f"{refusal.message}\nso, as a manager, add WEB_URL={url} to qmaster_params")
    return 0


def _tell_master(session: Session, url: str) -> None:
    edit = Edit(
        verb="mattr", kind="conf", names=[GLOBAL], attributes={"qmaster_params": f"WEB_URL={url}"}
    )
    session.call(EDIT_CONFIG, edit)


def _settings(cell: Cell, options: Namespace) -> dict[str, object]:
    """The fields of the server's `Settings`."""
    if not options.site:
        if given := [name for name in _OF_SITES if getattr(options, name)]:
            hint = "your own server listens only on this machine: reach it with `ssh -L`"
            raise Refusal(f"--{given[0].replace('_', '-')} goes with --site", hint, 2)
        return {"port": options.port}
    site = web_url(options.site)
    _check_can_serve_all(cell)
    settings: dict[str, object] = {"site": site, "run_as": options.run_as or "nobody"}
    if options.proxy:
        return settings | _behind_proxy(options)
    if options.socket or options.user_header:
        raise Refusal("--socket and --user-header go with --proxy", status=2)
    if not options.cert:
        if options.key or options.listen or options.port is None:
            hint = "or, behind a proxy on this host, --proxy USER or --port N"
            raise Refusal("give --cert, as tokens must not cross the network in the clear", hint, 2)
        return settings | {"port": options.port}
    if not site.startswith("https:"):
        raise Refusal("with --cert, the address of --site begins with https://", status=2)
    return settings | {
        "address": options.listen or "",
        "port": options.port or urlsplit(site).port or 443,
        "certificate": os.path.abspath(options.cert),
        "key": os.path.abspath(options.key) if options.key else "",
    }


def _check_can_serve_all(cell: Cell) -> None:
    if cell.private:
        raise Refusal("--site is for a cluster with many users", "run `gridlite web` without it")
    if os.getuid():
        raise Refusal("--site needs root, to act as each user", "without it, it serves only you")
    if closed := closed_to_users(cell):
        raise Refusal(f"other users cannot run gridlite, as {closed} is closed to them")


def _behind_proxy(options: Namespace) -> dict[str, object]:
    if options.cert or options.key or options.listen or options.port is not None:
        raise Refusal("with --proxy there is no port and no TLS, but a Unix socket", status=2)
    if options.user_header and not re.fullmatch("[A-Za-z0-9-]+", options.user_header):
        raise Refusal("--user-header takes the name of a header, such as X-Remote-User", status=2)
    return {
        "socket": os.path.abspath(options.socket or USUAL_SOCKET),
        "proxy_user": options.proxy,
        "user_header": options.user_header or "",
    }
