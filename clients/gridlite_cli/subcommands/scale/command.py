"""Chooses what `gridlite scale` is to do, and changes a pool that exists."""

from argparse import Namespace

from gridlite.errors import Refusal
from gridlite.gdi.messages.pools import CHANGE_POOL, ChangePool
from gridlite.system import pool_files
from gridlite.text import counted
from gridlite_api.session import Session
from gridlite_cli.common.output import out
from gridlite_cli.subcommands.admin import pool_listing
from gridlite_cli.subcommands.scale import adding, host
from gridlite_cli.subcommands.verbs import refuse_others

_SIZES = "max_hosts", "min_hosts", "idle"


def run(options: Namespace) -> int:
    verb, names = options.verb, options.names
    if len(names) != (verb not in ("list", "host")):
        usage = "takes no name" if verb in ("list", "host") else "takes the name of one pool"
        hint = "sbatch's options go after --" if verb == "add" and names[1:] else ""
        raise Refusal(f"`gridlite scale {verb}` {usage}", hint, 2)
    taken = {
        "add": vars(options).keys() - {"json", "ticket"},
        "list": {"json"},
        "host": {"ticket"},
        "set": set(_SIZES),
    }
    refuse_others(options, {"names", *taken.get(verb, ())})
    function = {"add": adding.add, "list": pool_listing.show, "host": host.serve}.get(verb, _change)
    return function(options)


def _change(options: Namespace) -> int:
    sizes, (name,) = {key: getattr(options, key) for key in _SIZES}, options.names
    if options.verb == "set" and all(value is None for value in sizes.values()):
        raise Refusal("give --max-hosts, --min-hosts or --idle", status=2)
    session = Session()
    pool = session.call(CHANGE_POOL, ChangePool(name=name, verb=options.verb, **sizes))
    if options.verb == "remove" and not pool.hosts:
        pool_files.remove_setup(session.cell, name)
        out(f"the pool {name} has been removed")
    elif options.verb == "remove":
        left = counted(len(pool.hosts), "host")
        out(f"the pool {name} takes no new jobs, and goes once its {left} have ended theirs")
    else:
        out(pool_listing.describe(pool))
    return 0
