"""The `gridlite` command: makes, starts, stops and shows clusters."""

import argparse
from collections.abc import Callable

import gridlite
from gridlite.errors import Refusal
from gridlite.model.units import parse_time
from gridlite_cli.admin import private, shared, status

MAX_LOCAL_HOSTS = 64
DEFAULT_TOKEN_TIME = "1:00:00"


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(["--help" if word == "-help" else word for word in arguments])
    try:
        return int(options.run(options))
    except Refusal as refusal:
        raise Refusal("", f"{refusal.message}\n{refusal.hint}", refusal.status) from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gridlite", description="A batch system that speaks Grid Engine. Try `gridlite up`."
    )
    parser.add_argument("--version", action="version", version=f"gridlite {gridlite.__version__}")
    parser.set_defaults(run=lambda _: parser.print_help() or 2)  # type: ignore[func-returns-value]
    commands = parser.add_subparsers(metavar="COMMAND")

    def command(name: str, run: object, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(run=run)
        return added

    up = command(
        "up", private.up, "start your private cluster, or this host's part of a shared one"
    )
    up.add_argument("--hosts", type=_up_to(MAX_LOCAL_HOSTS), metavar="N", help="play N hosts")
    up.add_argument("--slots", type=_up_to(1 << 20), metavar="N", help="on each (default: cores)")
    down = command("down", private.down, "stop the daemons on this machine; jobs are kept")
    down.add_argument("--kill", action="store_true", help="first delete the jobs that are running")
    command("status", status.show, "show the daemons, hosts and jobs")
    command("drmaa", shared.build_drmaa, "build libdrmaa, and print its path")

    init = command("init", shared.init, "make this host the head of a new cluster for many users")
    init.add_argument("--state-dir", metavar="DIR", help="for spools and keys, on a local disk")
    init.add_argument("--run-jobs", action="store_true", help="run jobs on the head too")
    join = command("join", shared.join, "add this host to a cluster")
    join.add_argument(
        "head", metavar="HEAD", help="the head's name or address, and :PORT if need be"
    )
    join.add_argument("token", metavar="TOKEN", help="from init or token; - reads it from stdin")
    role = join.add_mutually_exclusive_group()
    role.add_argument("--slots", type=_up_to(1 << 20), metavar="N", help="default: its cores")
    role.add_argument("--submit-only", action="store_true", help="run no jobs on this host")
    token = command("token", shared.token, "print a new token for `gridlite join`")
    token.add_argument("--host", default="", help="for this host alone, even if it joined before")
    for each in init, token:
        each.add_argument(
            "--valid",
            type=_seconds,
            default=DEFAULT_TOKEN_TIME,
            metavar="TIME",
            help="how long the token works: seconds, or h:m:s (default: %(default)s)",
        )
    return parser


def _up_to(most: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if not 1 <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"give a number from 1 to {most}")
        return int(text)

    return count


def _seconds(text: str) -> float:
    try:
        seconds = parse_time(text)
    except Refusal as refusal:
        raise argparse.ArgumentTypeError(refusal.hint) from None
    if not 0 < seconds <= 366 * 86400:
        raise argparse.ArgumentTypeError("give a time from a second to a year")
    return seconds
