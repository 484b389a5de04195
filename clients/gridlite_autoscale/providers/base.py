"""What a provider does. Its methods block, are called from several threads, and raise Refusal."""

import os
import zlib
from abc import ABC, abstractmethod

from gridlite.cell import Cell
from gridlite.gdi.messages.pools import PoolSettings
from gridlite.system.pool_files import ProviderSetup, Ticket
from gridlite_autoscale.policy import Sighting


class Provider(ABC):
    def __init__(self, cell: Cell, pool: PoolSettings, setup: ProviderSetup) -> None:
        self.cell, self.pool, self.setup = cell, pool, setup
        # Tells this pool's hosts from those of any other pool or cluster at the same provider.
        self.mark = f"{zlib.crc32(os.fsencode(f'{cell.host_dir} {pool.name}')):08x}"

    @abstractmethod
    def start(self, ticket: Ticket) -> None:
        """Has `gridlite scale host` run with this ticket, which no command line may show.

        It is called once for each host. If it fails, `stop` follows.
        """

    @abstractmethod
    def stop(self, host: str) -> None:
        """Returns once the host is gone. It may never have existed, or be gone already."""

    def status(self) -> dict[str, Sighting] | None:
        """Each host of the pool that it knows, or None if it cannot tell."""
        return None

    def last_words(self, host: str) -> str:
        """Of a host that has ended, and that `status` no longer has."""
        return ""

    def check(self) -> None:  # noqa: B027
        """Refuses what could never work, when the pool is added. It starts nothing."""
