"""Makes a pool's provider. Run by itself, it checks one that is about to be added."""

import json
import sys

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.gdi.messages.pools import PoolSettings
from gridlite.system.pool_files import ProviderSetup
from gridlite_autoscale.providers.base import Provider
from gridlite_autoscale.providers.command import Commands
from gridlite_autoscale.providers.slurm import Slurm


def provider_for(cell: Cell, pool: PoolSettings, setup: ProviderSetup) -> Provider:
    if pool.provider == "kubernetes":
        from gridlite_autoscale.providers.kubernetes import Kubernetes  # an optional dependency

        return Kubernetes(cell, pool, setup)
    return (Slurm if pool.provider == "slurm" else Commands)(cell, pool, setup)


def main() -> None:
    """Reads the pool's settings and its setup on stdin, and exits with what is wrong."""
    pool, setup = json.load(sys.stdin)
    try:
        provider_for(Cell.find(), PoolSettings(*pool), ProviderSetup(*setup)).check()
    except Refusal as refusal:
        sys.exit(f"{refusal.message}\n{refusal.hint}".strip())
