"""`gridlite scale list`, and the lines about pools in `gridlite status`."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator

from gridlite.gdi.message import Nothing
from gridlite.gdi.messages.pools import LIST_POOLS, PoolHostRow, PoolRow
from gridlite.model.units import show_size, show_time
from gridlite.text import counted, printable
from gridlite_api.session import Session
from gridlite_cli.common.output import out
from gridlite_cli.render.json_output import print_document

HOSTS_SHOWN = 20


def show(options: Namespace) -> int:
    pools = Session().call(LIST_POOLS, Nothing())
    if options.json:
        print_document(pools=map(_document, pools))
        return 0
    if not pools:
        out("There are no pools. `gridlite scale add --help` tells how to add one.")
    for pool in pools:
        out(describe(pool))
        for line in *problems(pool), *_host_lines(pool):
            out(printable(f"  {line}"))
    return 0


def state_of(host: PoolHostRow) -> str:
    if host.phase == "joined":
        return "away" if host.away else "busy" if host.runs else "idle"
    return "stopping" if host.phase == "stopping" else "starting"


def describe(pool: PoolRow) -> str:
    settings = pool.settings
    shape = [counted(settings.slots, "slot")]
    shape += [show_size(settings.memory)] if settings.memory else []
    shape += [counted(settings.gpus, "GPU")] if settings.gpus else []
    states = Counter(map(state_of, pool.hosts))
    hosts = ", ".join(f"{count} {state}" for state, count in states.most_common()) or "no hosts"
    state = "" if pool.state == "active" else f"; {pool.state}"
    size = f"{settings.min_hosts} to {counted(settings.max_hosts, 'host')} of {', '.join(shape)}"
    return f"{settings.name}: {settings.provider}, {size}; {hosts}{state}"


def problems(pool: PoolRow) -> Iterator[str]:
    if not pool.is_watched:
        yield f"its scaler is not running: `gridlite up` on {pool.scaler} starts it"
    if pool.error and pool.failures:
        ago = f"{counted(pool.failures, 'failure')} in a row, the last {pool.failed_ago:.0f} s ago"
        yield f"{pool.error} ({ago})"
    elif pool.error:
        yield pool.error


def _host_lines(pool: PoolRow) -> Iterator[str]:
    for host in pool.hosts[:HOSTS_SHOWN]:
        text = f"{host.name}: {state_of(host)}"
        if host.runs:
            text += f", with {counted(host.runs, 'job')}"
        elif host.phase != "stopping":
            seconds = host.away or (host.unused if host.phase == "joined" else host.age)
            text += f" for {show_time(seconds)}"
        yield f"{text} ({host.note})" if host.note else text
    if len(pool.hosts) > HOSTS_SHOWN:
        yield f"and {len(pool.hosts) - HOSTS_SHOWN} more, which --json lists"


def _document(pool: PoolRow) -> dict[str, object]:
    settings = pool.settings
    kept = "name", "provider", "slots", "gpus", "queues", "min_hosts", "max_hosts", "idle"
    return {
        **{key: getattr(settings, key) for key in kept},
        "memory": settings.memory or None,
        "state": pool.state,
        "is_scaler_running": pool.is_watched,
        "wanted": pool.wanted,
        "failures": pool.failures,
        "error": pool.error or None,
        "hosts": [
            {
                "name": each.name,
                "state": state_of(each),
                "jobs": each.runs,
                "note": each.note or None,
            }
            for each in pool.hosts
        ],
    }
