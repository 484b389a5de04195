"""A provider's program that outlives the scaler keeps others away from its host."""

import multiprocessing
from types import SimpleNamespace

import pytest

from gridlite.errors import Refusal
from gridlite.gdi.messages.pools import PoolSettings
from gridlite.system.pool_files import ProviderSetup, Ticket
from gridlite_autoscale.providers import programs
from gridlite_autoscale.providers.command import Commands
from gridlite_autoscale.providers.slurm import Slurm
from harness import PATIENCE, until

TICKET = Ticket("node", "token", [], 1, "any", 1, 0, 0, 0, 0)
WAITS = '#!/bin/sh\ntouch "$HOME/running"\nwhile [ -e "$HOME/running" ]; do sleep 0.05; done\n'


@pytest.mark.parametrize("kind", [Commands, Slurm])
@pytest.mark.parametrize(("verb", "argument"), [("start", TICKET), ("stop", TICKET.host)])
def test_a_program_holds_its_hosts_lock_after_the_scaler_dies(tmp_path, kind, verb, argument):
    for name in "site-script", "sbatch", "scancel":
        (tmp_path / name).write_text(WAITS)
        (tmp_path / name).chmod(0o755)
    folder, running = str(tmp_path), tmp_path / "running"
    options = {verb: ["site-script"], "sbatch": [], "logs": folder, "host_command": ["true"]}
    provider = kind(
        SimpleNamespace(host_dir=folder, scaler_dir=folder),
        PoolSettings("pool", "any", slots=1, max_hosts=1),
        ProviderSetup(options, {"HOME": folder, "PATH": f"{folder}:/usr/bin:/bin"}, []),
    )
    processes = multiprocessing.get_context("spawn")
    scaler = processes.Process(target=getattr(provider, verb), args=(argument,))
    scaler.start()
    try:
        until(running.exists, "the program")
        scaler.kill()
        scaler.join()
        with pytest.raises(Refusal, match="has not ended"), programs.locked(folder, "node", 0):
            pass
    finally:
        scaler.kill()
        running.unlink(missing_ok=True)
    with programs.locked(folder, "node", PATIENCE):
        pass
