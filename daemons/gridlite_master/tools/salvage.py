"""Reads what can still be read of a damaged spool. Nothing here changes it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from gridlite.gdi.frames import unpack
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.spool.loading import load
from gridlite_master.spool.store import PAGE_ROWS, Damaged, RawRow, Spool, is_sound

Records = dict[tuple[str, str], bytes]

OF_A_JOB = "job", "progress", "run"
# A cluster carries on without a record of these kinds.
_DISPENSABLE = "receipt", "host", "usage", "token", "last_id", "login", "submit_key"
_LAST_NUMBER = 1 << 62


@dataclass
class Salvage:
    source: Spool
    records: Records
    cluster: Cluster
    # The ids of the jobs that were left out, as a record of theirs is damaged.
    dropped_jobs: list[str]
    # Whether the records are all there, and as they were last committed.
    is_exact: bool


def salvage_records(spool: Spool, backup: Spool | None) -> Salvage:
    """Raises Damaged if the cluster cannot do without a record, and the backup lacks it too."""
    bad: list[tuple[str, str]] = []
    records = {(kind, key): body for kind, key, body in spool.records(bad)}
    if needed := {(kind, key) for kind, key in bad if kind not in OF_A_JOB + _DISPENSABLE}:
        saved = backup.records() if backup else ()
        records |= {(kind, key): body for kind, key, body in saved if (kind, key) in needed}
        for kind, key in needed - records.keys():
            if kind != "blob":
                raise spool.damaged(f"the record {kind} {key} is damaged")
    dropped = {key.partition(".")[0] for kind, key in bad if kind in OF_A_JOB}
    dropped.update(_jobs_without_blobs(records) if needed else ())
    for kind, key in list(records):
        if kind in OF_A_JOB and key.partition(".")[0] in dropped:
            del records[kind, key]
    cluster = load(spool, [(*key, body) for key, body in records.items()])
    try:
        spool.check_records()
        is_exact = not bad
    except Damaged:
        is_exact = False
    return Salvage(spool, records, cluster, sorted(dropped), is_exact)


def _jobs_without_blobs(records: Records) -> Iterator[str]:
    """The ids of those whose script or environment is missing."""
    for (kind, id), body in records.items():
        if kind == "job":
            job = unpack(body)
            digests = filter(None, (job["script"], job["environment"]))
            if any(("blob", digest) not in records for digest in digests):
                yield id


class HistorySalvage:
    """The pages of a history. What is unreadable comes from the backup, if that has it."""

    def __init__(self, spool: Spool, backup: Spool | None) -> None:
        self._spool, self._backup = spool, backup
        self.is_whole = True

    def __iter__(self) -> Iterator[list[RawRow]]:
        after, limit = 0, PAGE_ROWS
        while after < _LAST_NUMBER:
            rows = self._read(after, limit)
            if rows == []:
                return
            if rows:
                yield rows
                after = rows[-1][0]
            elif limit > 1:
                limit //= 2
            else:
                resumed = self._next_readable(after)
                yield from self._from_backup(after, resumed)
                after, limit = resumed, PAGE_ROWS

    def _read(self, after: int, limit: int) -> list[RawRow] | None:
        with contextlib.suppress(Damaged):
            rows = self._spool.raw_remains(after, _LAST_NUMBER, limit)
            if all(is_sound(row) and row[0] > after for row in rows):
                return rows
        return None

    def _next_readable(self, after: int) -> int:
        """Steps over the damage in growing strides, and then looks back for where it ends."""
        bad, good = after, after + 1
        while good < _LAST_NUMBER and self._read(good, 1) is None:
            bad, good = good, min(2 * good - after, _LAST_NUMBER)
        while good - bad > 1:
            middle = (bad + good) // 2
            bad, good = (middle, good) if self._read(middle, 1) is None else (bad, middle)
        return good

    def _from_backup(self, after: int, until: int) -> Iterator[list[RawRow]]:
        while self._backup and (rows := self._backup.raw_history(after, until)):
            yield rows
            after = rows[-1][0]
        self.is_whole &= after >= min(until, self._spool.newest or until)
