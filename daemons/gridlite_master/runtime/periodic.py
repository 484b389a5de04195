"""The master's periodic work: the clock tick, garbage collection, and pruning the history."""

import asyncio
import contextlib
import gc

from gridlite.errors import Refusal
from gridlite_master.core.events.tick import on_tick
from gridlite_master.core.requests.configure import drop_empty_orphans
from gridlite_master.core.requests.pool_hosts import retire_unwatched
from gridlite_master.runtime.master import Master
from gridlite_master.spool.stamp import StampFile
from gridlite_master.spool.store import Spool

TIDY_SECONDS = 60
CERTIFY_SECONDS = 86400
MANY_JOBS = 2000
# A host that comes and goes gives the collector as much work as this many jobs.
JOBS_PER_HOST = 20
THAW_SECONDS = 86400


class _GarbageCollector:
    """Keeps Python's garbage collector from stalling the loop by scanning every job.

    While there are many jobs, objects that survive a second are frozen, so later collections skip
    them. Frozen garbage is collected once there are few jobs again, or after a day.
    """

    def __init__(self) -> None:
        self._frozen_for = 0
        gc.set_threshold(20_000, 5, 5)

    def tick(self, jobs: int) -> None:
        if jobs > MANY_JOBS and self._frozen_for < THAW_SECONDS:
            gc.collect()
            gc.freeze()
            self._frozen_for += 1
        elif self._frozen_for:
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            self._frozen_for = 0


async def tick_forever(master: Master) -> None:
    metrics, collector = None, _GarbageCollector()
    certified_at = master.cluster.now
    while True:
        await asyncio.sleep(1)
        with master.engine.transaction() as cluster:
            on_tick(cluster)
            drop_empty_orphans(cluster)
            retire_unwatched(cluster)
        collector.tick(
            len(cluster.jobs) + len(cluster.runs) + JOBS_PER_HOST * len(cluster.pool_hosts)
        )
        if abs(cluster.now - certified_at) > CERTIFY_SECONDS:
            master.certify_self()
            certified_at = cluster.now
        if (address := cluster.config.settings.metrics_address) and metrics is None:
            from gridlite_master.runtime.metrics import Metrics  # 4 MiB that most sites are spared

            metrics = Metrics(master)
        if metrics:
            metrics.listen_at(address)


async def tidy_forever(master: Master) -> None:
    """Forgets old history, and notices when a full disk has room again."""
    engine, waited = master.engine, TIDY_SECONDS
    while True:
        await asyncio.sleep(1)
        if engine.spool.low_disk or (waited := waited + 1) >= TIDY_SECONDS:
            waited, settings = 0, master.cluster.config.settings
            limits = settings.history_entries, settings.history_bytes
            with contextlib.suppress(Refusal):
                while await engine.read(lambda spool: spool.tidy(*limits)):  # noqa: B023
                    pass


async def sync_stamp_forever(stamp_file: StampFile) -> None:
    """So that a loss of power takes at most a second off what the file knows."""
    while True:
        await asyncio.sleep(1)
        if stamp_file.needs_sync:
            await asyncio.to_thread(stamp_file.sync)


async def share_stamp_forever(spool: Spool, stamp_file: StampFile) -> None:
    shared = None
    while True:
        if spool.stamp != shared:
            await asyncio.to_thread(stamp_file.replace, shared := spool.stamp)
        await asyncio.sleep(1)
