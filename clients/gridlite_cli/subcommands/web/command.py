"""Chooses what `gridlite web` is to do, and refuses the options that do not go with it."""

from argparse import Namespace

from gridlite_cli.subcommands.verbs import refuse_others
from gridlite_cli.subcommands.web import logins, server

_OF_SERVERS = "port", "site", "listen", "cert", "key", "proxy", "socket", "user_header", "run_as"
_VERBS = {
    "serve": (server.serve, _OF_SERVERS),
    "install": (server.install, _OF_SERVERS),
    "login": (logins.login, ("token", "read_only", "valid", "label")),
    "tokens": (logins.show, ("user", "json")),
    "revoke": (logins.revoke, ("user", "all", "names")),
}


def run(options: Namespace) -> int:
    function, taken = _VERBS[options.verb]
    refuse_others(options, taken)
    return function(options)
