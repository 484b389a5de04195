"""The scaler's daemon. A signal may end it at any moment: the master has all that matters."""

import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.gdi.message import Nothing
from gridlite.gdi.messages.pools import (
    SURVEY_POOLS,
    UPDATE_HOSTS,
    PoolRow,
    PoolSettings,
    UpdateHosts,
)
from gridlite.system import daemon, pool_files
from gridlite.system.pool_files import ProviderSetup
from gridlite_api.session import Session
from gridlite_autoscale.providers.base import Provider
from gridlite_autoscale.providers.choice import provider_for
from gridlite_autoscale.scaler import MAX_TEXT, PoolScaler

log = logging.getLogger(__name__)

POLL_SECONDS, HURRIED_SECONDS = 0.5, 0.05
# Of the master's time, the most that surveys may take.
SURVEY_SHARE = 0.1
LONGEST_PAUSE_SECONDS = 20
# For each pool, so that a provider that hangs holds up no other.
THREADS = 32


def main() -> None:
    daemon.run("scaler", _run)


def _run(cell: Cell) -> None:
    daemon.announce_ready()
    session, scaler, last_error = Session(cell), Scaler(provider_for), ""
    while True:
        pause, error = POLL_SECONDS, ""
        try:
            pause = scaler.survey(session)
        except Refusal as refusal:
            # A private master may come back on another port.
            error, session = refusal.message, Session(Cell.find())
        if error and error != last_error:
            log.warning("%s", error)
        last_error = error
        time.sleep(pause)


class Scaler:
    """Looks after all the pools that were added on this host."""

    def __init__(
        self, make_provider: Callable[[Cell, PoolSettings, ProviderSetup], Provider]
    ) -> None:
        self._make_provider = make_provider
        self._scalers: dict[str, PoolScaler] = {}
        # The seconds that the last two surveys took. One alone may have waited for a restart.
        self._survey_times = deque([0.0], maxlen=2)

    def survey(self, session: Session) -> float:
        """Returns the seconds until the next."""
        began = time.monotonic()
        pools = {pool.settings.name: pool for pool in session.call(SURVEY_POOLS, Nothing())}
        self._survey_times.append(time.monotonic() - began)
        for name in self._scalers.keys() - pools.keys():
            if self._scalers.pop(name).is_being_removed:
                pool_files.remove_setup(session.cell, name)
        is_hurried = False
        for name, pool in pools.items():
            try:
                is_hurried |= self._scaler_for(session.cell, pool).step(session, pool)
            except Refusal as refusal:
                text = ": ".join(filter(None, [refusal.message, refusal.hint]))
                if (text := text.replace("\n", ": ")[:MAX_TEXT]) != pool.error:
                    session.call(UPDATE_HOSTS, UpdateHosts(updates=(), troubles=((name, text),)))
        least_pause = min(LONGEST_PAUSE_SECONDS, min(self._survey_times) / SURVEY_SHARE)
        return max(least_pause, HURRIED_SECONDS if is_hurried else POLL_SECONDS)

    def _scaler_for(self, cell: Cell, pool: PoolRow) -> PoolScaler:
        name = pool.settings.name
        setup, scaler = ProviderSetup.read(cell, name), self._scalers.get(name)
        old = scaler.provider if scaler else None
        if not old or (old.setup, old.pool, old.cell) != (setup, pool.settings, cell):
            provider = self._make_provider(cell, pool.settings, setup)
            new = PoolScaler(provider, ThreadPoolExecutor(THREADS, name))
            self._scalers.setdefault(name, new).provider = provider
        return self._scalers[name]
