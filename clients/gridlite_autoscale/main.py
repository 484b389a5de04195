"""The scaler's daemon. A signal may end it at any moment: the master has all that matters."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.gdi.message import Nothing
from gridlite.gdi.messages.pools import SURVEY_POOLS, UPDATE_HOSTS, PoolRow, UpdateHosts
from gridlite.system import daemon, pool_files
from gridlite.system.pool_files import ProviderSetup
from gridlite_api.session import Session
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
    scalers: dict[str, PoolScaler] = {}
    session, last_error = Session(cell), ""
    while True:
        pause, error = POLL_SECONDS, ""
        try:
            pause = _survey(session, scalers)
        except Refusal as refusal:
            # A private master may come back on another port.
            error, session = refusal.message, Session(Cell.find())
        if error and error != last_error:
            log.warning("%s", error)
        last_error = error
        time.sleep(pause)


def _survey(session: Session, scalers: dict[str, PoolScaler]) -> float:
    """Returns the seconds until the next."""
    began = time.monotonic()
    pools = {pool.settings.name: pool for pool in session.call(SURVEY_POOLS, Nothing())}
    least_pause = min(LONGEST_PAUSE_SECONDS, (time.monotonic() - began) / SURVEY_SHARE)
    for name in scalers.keys() - pools.keys():
        if scalers.pop(name).is_being_removed:
            pool_files.remove_setup(session.cell, name)
    is_hurried = False
    for name, pool in pools.items():
        try:
            is_hurried |= _scaler_for(session.cell, pool, scalers).step(session, pool)
        except Refusal as refusal:
            trouble = (
                name,
                f"{refusal.message}\n{refusal.hint}".strip().replace("\n", ": ")[:MAX_TEXT],
            )
            if trouble[1] != pool.error:
                session.call(UPDATE_HOSTS, UpdateHosts(updates=(), troubles=(trouble,)))
    return max(least_pause, HURRIED_SECONDS if is_hurried else POLL_SECONDS)


def _scaler_for(cell: Cell, pool: PoolRow, scalers: dict[str, PoolScaler]) -> PoolScaler:
    name = pool.settings.name
    setup, scaler = ProviderSetup.read(cell, name), scalers.get(name)
    old = scaler.provider if scaler else None
    if not old or (old.setup, old.pool, old.cell) != (setup, pool.settings, cell):
        provider = provider_for(cell, pool.settings, setup)
        scaler = scalers.setdefault(name, PoolScaler(provider, ThreadPoolExecutor(THREADS, name)))
        scaler.provider = provider
    return scalers[name]
