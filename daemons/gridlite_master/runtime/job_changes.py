"""Remembers which jobs have changed, for as long as some client keeps asking."""

import secrets
import time

from gridlite.gdi.messages.overview import ChangeCursor
from gridlite.model.runs import RunKey
from gridlite_master.core.state.effects import Effects

# A client that is further behind, or has been silent for longer, lists all jobs anew.
MAX_KEPT = 200_000
KEPT_SECONDS = 120


class JobChangeLog:
    def __init__(self) -> None:
        # Empty while nobody asks, so that a cluster without such clients pays nothing.
        self._name = ""
        self._ids: list[int] = []
        self._dropped = 0
        self._asked_at = 0.0

    def note(self, effects: Effects) -> None:
        if not self._name:
            return
        if time.monotonic() - self._asked_at > KEPT_SECONDS:
            self._name, self._ids = "", []
            return
        ids = set(effects.changed_jobs)
        for kind, key in effects.changed:
            if isinstance(key, RunKey):
                ids.add(key.job)
            elif kind in ("job", "progress"):
                ids.add(int(str(key).partition(".")[0]))
        self._ids += sorted(ids)
        if len(self._ids) > 2 * MAX_KEPT:
            self._dropped += len(self._ids) - MAX_KEPT
            del self._ids[:-MAX_KEPT]

    def end(self) -> ChangeCursor:
        self._name, self._asked_at = self._name or secrets.token_hex(8), time.monotonic()
        return ChangeCursor(self._name, self._dropped + len(self._ids))

    def since(self, after: ChangeCursor, most: int) -> list[int] | None:
        """The next entries, in which a job may be repeated. None if they are no longer known."""
        if after.log != self._name or not self._dropped <= after.position <= self.end().position:
            return None
        start = after.position - self._dropped
        return self._ids[start : start + most]
