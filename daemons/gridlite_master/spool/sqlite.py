"""The spool in SQLite. Blocking: after the start, only the spool's own thread uses it."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from gridlite.errors import Refusal
from gridlite.gdi.frames import pack, unpack
from gridlite_master.spool.records import Record
from gridlite_master.state.effects import HistoryEntry

FORMAT = 1
PAGE_ROWS = 1000
PAGE_BYTES = 512 << 10
# A search that no index helps goes through this many entries at a time, as commits wait for it.
SEARCH_ROWS = 10_000

_ROW = "number, job, line, reason, outcome"
# Text that users chose is stored as bytes, since it need not be UTF-8.
_SCHEMA = f"""
BEGIN;
CREATE TABLE records (kind TEXT, key BLOB, body BLOB NOT NULL, PRIMARY KEY (kind, key));
CREATE TABLE history (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    job INTEGER NOT NULL,
    name BLOB NOT NULL,
    owner BLOB NOT NULL,
    time REAL NOT NULL,
    line TEXT NOT NULL,
    reason BLOB NOT NULL,
    outcome BLOB
);
CREATE INDEX history_by_job ON history (job);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class SpoolFailure(Refusal):
    pass


class HistoryRow(NamedTuple):
    number: int
    job: int
    line: str
    reason: str
    outcome: Any


class Spool:
    def __init__(self, path: str, create: bool) -> None:
        """A spool that is missing or damaged is refused. Only `create` makes an empty one."""
        self.path = path
        if not create and not os.path.exists(path):
            raise self.damaged("it does not exist")
        # Scripts and environments are in it. SQLite gives its journal the same mode.
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        try:
            self._db = sqlite3.connect(path, timeout=0, check_same_thread=False)
            # An exclusive lock keeps a second master out, and lets WAL do without shared memory.
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise SpoolFailure(
                    f"the spool {path} has format {found}, and this gridlite knows up to {FORMAT}",
                    "run the newer gridlite that wrote it",
                )
            if not (found or create):
                raise self.damaged("it is empty, or not a spool")
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
            if not found:
                self._db.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise self.damaged(str(error)) from None

    def damaged(self, cause: str) -> SpoolFailure:
        return SpoolFailure(
            f"cannot use the spool {self.path}: {cause}",
            "it is left as it is: put back a good copy, or remove the cluster and make a new one",
        )

    def records(self) -> Iterator[tuple[str, str, bytes]]:
        try:
            for kind, key, body in self._db.execute("SELECT * FROM records ORDER BY rowid"):
                yield kind, os.fsdecode(key), body
        except sqlite3.Error as error:
            raise self.damaged(str(error)) from None

    def commit(self, records: Sequence[Record], history: Sequence[HistoryEntry]) -> None:
        """All or nothing, and on the disk when it returns."""
        keyed = [(kind, os.fsencode(key), body) for kind, key, body in records]
        try:
            with self._db:
                self._db.executemany(
                    "INSERT INTO records VALUES (?, ?, ?) "
                    "ON CONFLICT (kind, key) DO UPDATE SET body = excluded.body",
                    [record for record in keyed if record[2] is not None],
                )
                self._db.executemany(
                    "DELETE FROM records WHERE kind = ? AND key = ?",
                    [record[:2] for record in keyed if record[2] is None],
                )
                self._db.executemany(
                    "INSERT INTO history VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", map(_row, history)
                )
        except sqlite3.Error as error:
            raise SpoolFailure(f"cannot write the spool {self.path}: {error}") from None

    def history(self, after: int, job: int | None = None) -> list[HistoryRow]:
        """The next page of the history, or of one job's. A short page is the last."""
        rows = self._db.execute(
            f"SELECT {_ROW} FROM history WHERE number > :after "
            f"{'' if job is None else 'AND job = :job'} ORDER BY number LIMIT {PAGE_ROWS}",
            {"after": after, "job": job},
        )
        return list(map(_history_row, rows))

    def newest(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(number), 0) FROM history").fetchone()[0])

    def outcomes(self, after: int, owners: Sequence[str]) -> tuple[list[HistoryRow], int]:
        """Those of the next stretch of the history, and the number at which that ends."""
        last = max(after, min(after + PAGE_ROWS, self.newest()))
        rows = self._db.execute(
            f"SELECT {_ROW} FROM history WHERE number > ? AND number <= ? AND outcome IS NOT NULL "
            f"AND owner IN ({','.join('?' * len(owners))}) ORDER BY number",
            (after, last, *map(os.fsencode, owners)),
        )
        return list(map(_history_row, rows)), last

    def accounting(
        self, after: int, job: int | None, name: str, owner: str
    ) -> tuple[list[tuple[str, str]], int | None]:
        """A page of accounting lines with their reasons, and the `after` of the next, if any."""
        newest = self.newest()
        last = min(after + SEARCH_ROWS, newest) if job is None else newest
        wanted = {
            "job": job,
            "name": os.fsencode(name) or None,
            "owner": os.fsencode(owner) or None,
        }
        tests = "".join(f" AND {key} = :{key}" for key in wanted if wanted[key] is not None)
        rows = self._db.execute(
            "SELECT number, line, reason FROM history "
            f"WHERE number > :after AND number <= :last AND line != ''{tests} ORDER BY number",
            {"after": after, "last": last, **wanted},
        )
        page, size = [], 0
        with closing(rows):
            for number, line, reason in rows:
                page.append((line, os.fsdecode(reason)))
                size += len(line) + len(reason)
                if size >= PAGE_BYTES:
                    return page, number
        return page, last if last < newest else None

    def close(self) -> None:
        self._db.close()


def _history_row(columns: tuple[Any, ...]) -> HistoryRow:
    number, job, line, reason, outcome = columns
    return HistoryRow(number, job, line, os.fsdecode(reason), outcome and unpack(outcome))


def _row(entry: HistoryEntry) -> tuple[object, ...]:
    name, owner, reason = map(os.fsencode, (entry.name, entry.owner, entry.reason))
    outcome = entry.outcome and pack(entry.outcome)
    return entry.job, name, owner, entry.time, entry.line, reason, outcome
