"""Chooses what `gridlite web` is to do, and refuses the options that do not go with it."""

from argparse import Namespace

from gridlite.errors import Refusal
from gridlite_cli.subcommands.web import logins, server

_OF_SERVERS = "port", "site", "listen", "cert", "key", "proxy", "socket", "user_header", "run_as"
_VERBS = {
    "serve": (server.serve, _OF_SERVERS),
    "install": (server.install, _OF_SERVERS),
    "login": (logins.login, ("token", "read_only", "valid", "label")),
    "tokens": (logins.show, ("user", "json")),
    "revoke": (logins.revoke, ("user", "all", "ids")),
}


def run(options: Namespace) -> int:
    function, taken = _VERBS[options.verb]
    for name, value in vars(options).items():
        if name not in (*taken, "verb", "command") and (value or (name, value) == ("port", 0)):
            word = f'"{value[0]}"' if name == "ids" else f"--{name.replace('_', '-')}"
            raise Refusal(f"{word} does not go with `gridlite web {options.verb}`", status=2)
    return function(options)
