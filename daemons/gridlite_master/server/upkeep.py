"""The master's chores."""

import asyncio
import contextlib

from gridlite.errors import Refusal
from gridlite_master.server.master import Master
from gridlite_master.transitions.clock import on_tick

TIDY_SECONDS = 60
CERTIFY_SECONDS = 86400


async def tick_forever(master: Master) -> None:
    metrics = None
    certified_at = master.cluster.now
    while True:
        await asyncio.sleep(1)
        on_tick(cluster := master.engine.enter())
        if abs(cluster.now - certified_at) > CERTIFY_SECONDS:
            master.certify_self()
            certified_at = cluster.now
        if (address := cluster.site.settings.metrics_address) and metrics is None:
            from gridlite_master.server.metrics import Metrics  # 4 MiB that most sites are spared

            metrics = Metrics(master)
        if metrics:
            metrics.listen_at(address)


async def tidy_forever(master: Master) -> None:
    """Forgets old history, and notices when a full disk has room again."""
    engine, waited = master.engine, TIDY_SECONDS
    while True:
        await asyncio.sleep(1)
        if engine.spool.shortage or (waited := waited + 1) >= TIDY_SECONDS:
            waited, kept = 0, master.cluster.site.settings.history_entries
            with contextlib.suppress(Refusal):
                while await engine.read(lambda spool: spool.tidy(kept)):  # noqa: B023
                    pass
