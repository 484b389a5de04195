"""`gridlite scale add`: checks a new pool with its provider, and starts the scaler."""

import json
import os
import re
import shlex
import shutil
import subprocess
from argparse import Namespace
from typing import Any

from gridlite.cell import Cell, private_root
from gridlite.errors import Refusal
from gridlite.gdi.message import Nothing
from gridlite.gdi.messages.pools import ADD_POOL, LIST_POOLS, MAX_POOL_HOSTS, AddPool, PoolSettings
from gridlite.model.units import parse_memory
from gridlite.system import pool_files
from gridlite.system.files import read_text
from gridlite.system.launchers import command_to_run
from gridlite.system.pool_files import ProviderSetup
from gridlite_api.session import Session
from gridlite_cli.common.output import out
from gridlite_cli.subcommands.admin import daemons, layout, networking, pool_listing
from gridlite_cli.subcommands.scale import slurm_options

_OF_KUBERNETES = "image", "namespace", "context", "pod_template"
_TIMES = "idle", "lifetime", "start_timeout", "lost_after", "leave_after"


def add(options: Namespace) -> int:
    cell = Cell.find()
    if not (layout.is_head(cell) and os.access(cell.host_dir, os.W_OK)):
        raise Refusal("a pool is added on the head, by whoever started the cluster")
    settings = _settings(options)
    setup = ProviderSetup(
        options=_provider_options(cell, options),
        environment=slurm_options.outside_any_job(dict(os.environ)),
        addresses=options.head or networking.own_addresses(cell),
    )
    _check_with_provider(cell, settings, setup)
    with daemons.one_at_a_time(cell.root if cell.private else cell.host_dir):
        cell = networking.open_to_network(cell)
        session = Session(cell)
        known = {pool.settings.name: pool for pool in session.call(LIST_POOLS, Nothing())}
        # The same pool again replaces how its hosts are started, as when credentials have changed.
        if (pool := known.get(settings.name)) is None or pool.settings != settings:
            pool = session.call(ADD_POOL, AddPool(settings=settings))
        setup.write(cell, settings.name)
        for name in set(pool_files.pools_set_up(cell)) - {*known, settings.name}:
            pool_files.remove_setup(cell, name)
        daemons.await_started(daemons.start(cell, "scaler"))
    out(pool_listing.describe(pool))
    out("Hosts start when jobs wait for them. `gridlite scale list` shows how that goes.")
    return 0


def _settings(options: Namespace) -> PoolSettings:
    providers = [
        name for name in ("slurm", "kubernetes", "command_words") if getattr(options, name)
    ]
    if len(providers) != 1:
        raise Refusal("give one of --slurm, --kubernetes and --command START STOP", status=2)
    if options.slots is None or options.max_hosts is None:
        raise Refusal("give --slots and --max-hosts", status=2)
    if options.trailing and not options.slurm:
        raise Refusal("options after -- are for sbatch, and go with --slurm", status=2)
    if not options.kubernetes and (given := [n for n in _OF_KUBERNETES if getattr(options, n)]):
        raise Refusal(f"--{given[0].replace('_', '-')} goes with --kubernetes", status=2)
    times = {name: getattr(options, name) for name in _TIMES if getattr(options, name) is not None}
    if options.slurm:
        # A job may wait for days in Slurm's queue, and Slurm tells when one has failed.
        times = {"start_timeout": 0, "lifetime": slurm_options.time_limit(options.trailing)} | times
    memory = parse_memory(options.memory) if options.memory else 0
    if options.memory and not 1 << 20 <= memory < 1 << 60:
        raise Refusal("give --memory with its unit, as in 16G", status=2)
    return PoolSettings(
        name=options.names[0],
        provider=providers[0].removesuffix("_words"),
        slots=options.slots,
        max_hosts=options.max_hosts,
        min_hosts=options.min_hosts or 0,
        memory=int(memory),
        gpus=options.gpus or 0,
        complex_values=",".join(options.complex or ()),
        queues=tuple(_listed(options.queue)) or ("all.q",),
        names=tuple(name for word in _listed(options.host_names) for name in _expanded(word)),
        **times,
    )


def _listed(words: list[str] | None) -> list[str]:
    return list(dict.fromkeys(" ".join(words or ()).replace(",", " ").split()))


def _expanded(word: str) -> list[str]:
    """node[08-10] is node08, node09 and node10."""
    if not (found := re.fullmatch(r"(.*)\[([0-9]{1,9})-([0-9]{1,9})\](.*)", word)):
        return [word]
    before, first, last, after = found.groups()
    if not 0 <= int(last) - int(first) < MAX_POOL_HOSTS:
        raise Refusal(f'"{word}" must stand for 1 to {MAX_POOL_HOSTS} names', status=2)
    return [f"{before}{n:0{len(first)}}{after}" for n in range(int(first), int(last) + 1)]


def _provider_options(cell: Cell, options: Namespace) -> dict[str, Any]:
    if options.slurm:
        return _of_slurm(cell, options.trailing)
    if options.kubernetes:
        return _of_kubernetes(options)
    return dict(zip(("start", "stop"), map(_program, options.command_words), strict=True))


def _of_slurm(cell: Cell, words: list[str]) -> dict[str, Any]:
    if not cell.private:
        hint = "a Slurm job runs as one user, who can start such a cluster with `gridlite up`"
        raise Refusal("--slurm is for a private cluster", hint)
    if not shutil.which("sbatch"):
        raise Refusal("there is no sbatch on your PATH", "run this on a login node of Slurm")
    slurm_options.check(words)
    host_command = [*command_to_run("gridlite_cli.launch", "run('gridlite')"), "scale", "host"]
    return {"sbatch": words, "host_command": host_command, "logs": f"{private_root()}/slurm-logs"}


def _of_kubernetes(options: Namespace) -> dict[str, Any]:
    if not (options.image or options.pod_template):
        raise Refusal("give --image, or a --pod-template that names one", status=2)
    try:
        template = read_text(options.pod_template) if options.pod_template else ""
    except OSError as error:
        raise Refusal(f"cannot read {options.pod_template}: {error.strerror}") from None
    files = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    paths = [os.path.abspath(each) for each in files.split(":") if os.path.exists(each)]
    if not (paths or "KUBERNETES_SERVICE_HOST" in os.environ):
        raise Refusal(f"there is no {files}", "set KUBECONFIG, as for kubectl")
    given = {name: getattr(options, name) for name in ("image", "namespace", "context")}
    return given | {"template": template, "kubeconfig": ":".join(paths)}


def _program(text: str) -> list[str]:
    """A program's path, or a command as a shell would split it."""
    try:
        words = [text] if os.path.isfile(text) else shlex.split(text)
    except ValueError as error:
        raise Refusal(f"cannot read {text!r}: {str(error).lower()}", status=2) from None
    if not (path := words and (shutil.which(words[0]) or shutil.which(f"./{words[0]}"))):
        raise Refusal(f'"{text}" is no program that can be run', "it may need `chmod +x`")
    with open(path, "rb") if os.access(path, os.R_OK) else open(os.devnull, "rb") as file:
        if re.match(rb"(\xef\xbb\xbf#!|#![^\n]*\r\n)", file.read(300)):
            raise Refusal(f"{path} was saved for Windows", f"mend it with `dos2unix {path}`")
    return [os.path.abspath(path), *words[1:]]


def _check_with_provider(cell: Cell, settings: PoolSettings, setup: ProviderSetup) -> None:
    done = subprocess.run(
        command_to_run("gridlite_autoscale.providers.choice"),
        input=json.dumps([settings, setup]),
        env=os.environ | {"SGE_ROOT": cell.root},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise Refusal(done.stderr.strip())
