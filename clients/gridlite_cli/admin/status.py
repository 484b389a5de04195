"""`gridlite status`."""

import contextlib
import os
from argparse import Namespace

from gridlite import daemon
from gridlite.cell import Cell
from gridlite_cli.admin import layout
from gridlite_cli.admin.private import local_hosts
from gridlite_cli.drmaa import build as drmaa
from gridlite_cli.output import out
from gridlite_cli.session import Session


def show(_: Namespace) -> int:
    """Exits with 0 if the master answers, and all daemons that belong on this machine run."""
    head = Cell.find()
    out(f"cluster  {head.root} ({'private' if head.private else 'shared'}, cell {head.name})")
    expected = [(head, "master")] if layout.is_head(head) else []
    expected += [(cell, "execd") for cell in local_hosts(head)]
    all_run = True
    for cell, name in expected:
        with contextlib.suppress(PermissionError):
            pid = daemon.running_pid(cell, name)
            all_run &= pid is not None
            state = "not running" if pid is None else f"pid {pid}"
            out(f"{name:<8} {state} on {cell.host}, log {daemon.log_path(cell, name)}")
    library = drmaa.library_path(head)
    out(f"drmaa    {library if os.path.exists(library) else 'not built: ' + drmaa.HOW_TO_GET}")
    status = Session(head).ask("status")
    out(f"jobs     {status['jobs']} in the queue, {status['runs']} jobs or tasks running")
    for name, is_up, used, slots in status["hosts"]:
        out(f"host     {name}: {'up' if is_up else 'DOWN'}, {used} of {slots} slots in use")
    if status["trouble"]:
        out(f"trouble  {status['trouble']}")
    return int(not all_run or bool(status["trouble"]))
