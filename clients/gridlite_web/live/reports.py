"""Reports of usage. Each reads a period's whole history, so users share those that took long."""

from gridlite_web.live.fresh import Fresh
from gridlite_web.operations import cluster
from gridlite_web.users.pool import THE_SERVER, Workers, request_for

MAX_KEPT = 64
REUSE, MAX_AGE = 50, 900


class Reports:
    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._kept: dict[tuple[str, ...], Fresh[bytes]] = {}

    async def usage(self, by: list[str], since: str, until: str) -> bytes:
        # Not in a user's worker: they could take it over, and so change what others are shown.
        request = request_for(cluster.usage, True, by, since, until)
        report = self._kept.pop(key := (since, until, *by), None)
        self._kept[key] = report = report or Fresh(
            lambda: self._workers.call(THE_SERVER, "", request), REUSE, MAX_AGE, ignored=0.3
        )
        if len(self._kept) > MAX_KEPT:
            del self._kept[next(iter(self._kept))]
        return await report.get()
