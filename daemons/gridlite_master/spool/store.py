"""The spool's tables and queries, which are the same in SQLite and in PostgreSQL.

`records` holds the current state, by kind and key. `history` is a numbered log of what happened to
jobs, and is the source of qacct. Every call blocks and none is thread-safe, so a running master
uses the spool from one thread only.
"""

import contextlib
import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from gridlite.errors import OutOfService, ProtocolError
from gridlite.formats.accounting import from_line
from gridlite.gdi.codec import dump, parse
from gridlite.gdi.frames import pack, unpack
from gridlite.gdi.message import decode
from gridlite.gdi.messages.history import TaskRecord
from gridlite.gdi.messages.jobs import AccountingEntry
from gridlite_master.core.state.effects import HistoryEntry, Outcome, Summary
from gridlite_master.spool.records import Record
from gridlite_master.spool.stamp import Stamp, StampFile
from gridlite_master.spool.task_records import task_records

# 2 added what `records.py` lists. An older spool is read as it is, and marked when it is written.
FORMAT = 2
PAGE_ROWS = 1000
PAGE_BYTES = 512 << 10
# A search that no index helps goes through this many entries at a time, as commits wait for it.
SEARCH_ROWS = 10_000
ENDED_JOBS_AT_ONCE = 100
# The most of the history that is copied or deleted at a time, unless one entry is larger.
BATCH_BYTES = 8 << 20

# The kind of the spool's own records, which `Spool.records` leaves out, and their keys.
STAMP = "stamp"
_CURRENT, _AHEAD = "", "ahead"
# What an entry of the history takes on disk, roughly: `_size` is the same in Python.
_ENTRY_OVERHEAD = 80
_SIZE = f"{_ENTRY_OVERHEAD} + " + " + ".join(
    f"coalesce(length({column}), 0)"
    for column in ("name", "owner", "line", "reason", "outcome", "summary")
)

_ROW = "number, job, line, reason, outcome"
_SUMMARIES = "SELECT number, job, time, summary FROM history WHERE job > 0 AND summary IS NOT NULL"
# A whole row of the history, as it is stored.
RawRow = tuple[Any, ...]


class SpoolFailure(OutOfService):
    pass


class Unavailable(SpoolFailure):
    """The spool cannot be used just now, though nothing says that it is damaged."""


class Damaged(SpoolFailure):
    """Waiting will not help: an admin must mend the spool."""


class Behind(Damaged):
    """The spool has lost commits that were acknowledged."""


class HistoryRow(NamedTuple):
    number: int
    job: int
    line: str
    reason: str
    outcome: Outcome | None


class EndedJob(NamedTuple):
    id: int
    ended_at: float
    summary: Summary
    # Its first and its last.
    records: list[TaskRecord]


class Spool(ABC):
    """Text that users chose is stored as bytes, since it need not be UTF-8."""

    # For messages. It holds no password.
    name: str
    # Why no new work should be taken, although commits still succeed.
    low_disk = ""
    # The first damage that was come across.
    damage: Damaged | None = None
    # Why a part of the history is out of reach, although commits still succeed.
    history_damage = ""
    # That of the last commit. It counts no commits if the spool is from a release that kept none.
    stamp = Stamp()
    # Each commit writes the first. The second may be on NFS, so commits leave it to others.
    stamp_file: StampFile | None = None
    shared_stamp_file: StampFile | None = None
    # A stamp that `check` found the spool to be behind.
    known_ahead: Stamp | None = None
    _is_stamped = False

    @property
    def newest(self) -> int:
        """The number of the history's last entry."""
        return self.stamp.newest

    @abstractmethod
    def _query(self, sql: str, values: Sequence[object] = ()) -> Iterator[RawRow]:
        """This and `_transaction` raise only SpoolFailure."""

    @abstractmethod
    def _change(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        """Runs the statement for each row, inside `_transaction`."""

    @abstractmethod
    def _transaction(self) -> AbstractContextManager[None]:
        pass

    @abstractmethod
    def lead(self, on_deposed: Callable[[], None], by_force: bool = False) -> bool:
        """Tries to become the one master that may write."""

    @abstractmethod
    def close(self) -> None:
        pass

    @abstractmethod
    def _has_checksums(self) -> bool:
        """Whether `records` has the column, which the first release lacked."""

    @abstractmethod
    def _execute(self, sql: str) -> None:
        """Runs a statement that changes the schema, inside `_transaction`."""

    def check_records(self) -> None:  # noqa: B027
        """Raises Damaged if the database finds a fault in the table of records."""

    def check_history(self) -> None:
        """Reads all of it, which takes too long for a master's start."""
        for rows in self.raw_pages():
            if not all(map(is_sound, rows)):
                raise self.damaged("an entry of the history is damaged")

    def rebuild_indexes(self) -> None:  # noqa: B027
        """For a database whose indexes cannot be checked."""

    def checkpoint(self) -> None:  # noqa: B027
        """Moves all commits out of the database's log."""

    @property
    def is_overdue(self) -> bool:
        """Whether the database has stopped answering, even if no commit is waiting."""
        return False

    def why_waiting(self) -> str:
        """What keeps commits waiting, if that can be found. May be called from any thread."""
        return ""

    def damaged(self, cause: str, kind: type[Damaged] = Damaged) -> Damaged:
        damage = kind(
            f"cannot use the spool {self.name}: {cause}",
            "it is left as it is: on the head, `gridlite recover` saves what can be saved,\n"
            "and `gridlite restore FILE` also uses a backup",
        )
        self.damage = self.damage or damage
        return damage

    def check(self) -> None:
        """Raises Damaged unless a master can start from this spool."""
        files = filter(None, (self.stamp_file, self.shared_stamp_file))
        for ahead in self._stored_stamp(_AHEAD), *(file.read() for file in files):
            if not (ahead and self.stamp.is_behind(ahead)):
                continue
            # The first release counts no commits, and a site may have gone back to it for a time.
            if self._is_stamped or self.stamp.next_job_id < ahead.next_job_id:
                raise self._behind(self.stamp, ahead)
        if self.damage:
            raise self.damage
        self.check_records()

    def _behind(self, stored: Stamp, ahead: Stamp) -> Damaged:
        self.known_ahead = ahead
        cause = f"it has lost acknowledged changes: it is at commit {stored.commits}"
        cause += f" of {ahead.commits}"
        if stored.next_job_id < ahead.next_job_id:
            cause += f", and lacks jobs {stored.next_job_id} to {ahead.next_job_id - 1}"
        return self.damaged(cause, Behind)

    def _store_ahead(self, ahead: Stamp) -> None:
        """So that masters on other hosts, which lack this host's stamp file, refuse it too."""
        self._write([(STAMP, _AHEAD, ahead.encode())], ())

    def _check_format(self, found: int) -> None:
        if found > FORMAT:
            raise SpoolFailure(
                f"the spool {self.name} has format {found}, and this gridlite knows up to {FORMAT}",
                "run the newer gridlite that wrote it",
            )

    def _read_stamp(self) -> None:
        """Damage is only noted, for `check`, so that the rest can still be salvaged."""
        with contextlib.suppress(Damaged):
            stamp = self._stored_stamp(_CURRENT)
            self.stamp, self._is_stamped = stamp or Stamp(), bool(stamp)
            sql = "SELECT kind, key, body FROM records WHERE kind IN ('counters', 'authority')"
            counters = self._query(sql)
            try:
                self.stamp = _with_counters(self.stamp, list(counters))
            except (KeyError, *_DECODING_ERRORS):
                raise self.damaged("the record of its counters is damaged") from None
            if stamp and self.stamp.next_job_id < stamp.next_job_id:
                raise self._behind(self.stamp, stamp)
            if not stamp:
                ((newest,),) = self._query("SELECT coalesce(max(number), 0) FROM history")
                self.stamp = self.stamp._replace(newest=newest, unmeasured=newest)

    def _stored_stamp(self, key: str) -> Stamp | None:
        sql = "SELECT body FROM records WHERE kind = ? AND key = ?"
        for (body,) in list(self._query(sql, (STAMP, key.encode()))):
            if not (isinstance(body, bytes) and (stamp := Stamp.decode(body))):
                raise self.damaged("its stamp is damaged")
            return stamp
        return None

    def records(self, bad: list[tuple[str, str]] | None = None) -> Iterator[tuple[str, str, bytes]]:
        """A damaged record raises Damaged, unless there is a list `bad` for its kind and key."""
        column = "checksum" if self._has_checksums() else "NULL"
        sql = f"SELECT kind, key, body, {column} FROM records ORDER BY rowid"
        for kind, key, body, checksum in self._query(sql):
            if not (type(kind) is str and type(key) is type(body) is bytes):
                raise self.damaged("a record is damaged")
            if kind == STAMP:
                continue
            if checksum is None or checksum == _checksum(kind, key, body):
                yield kind, os.fsdecode(key), body
            elif bad is None:
                raise self.damaged(f"the record {kind} {os.fsdecode(key)} is damaged")
            else:
                bad.append((kind, os.fsdecode(key)))

    def commit(self, records: Sequence[Record], history: Sequence[HistoryEntry]) -> None:
        """All or nothing, and on the disk when it returns. Repeating one does no harm."""
        if not (records or history):
            with self._transaction():
                return
        rows = [_raw(number, entry) for number, entry in enumerate(history, self.newest + 1)]
        stamp = _with_counters(self.stamp, records)._replace(
            commits=self.stamp.commits + 1,
            newest=self.newest + len(rows),
            history_bytes=self.stamp.history_bytes + sum(map(_size, rows)),
        )
        with self._stamping(stamp):
            self._write(records, rows)
        if self.stamp_file:
            self.stamp_file.write(stamp)

    def replace(
        self, records: Sequence[Record], history: Iterable[Sequence[RawRow]] | None, stamp: Stamp
    ) -> None:
        """Replaces all records in one transaction, and the history too unless that is None.

        Commits and entries are numbered on from `stamp`.
        """
        stamp = stamp._replace(history_bytes=0, unmeasured=stamp.newest)
        with self._stamping(_with_counters(stamp, records)):
            self._change("DELETE FROM records", [()])
            self._write(records, ())
            if history is not None:
                self._clear_history()
                for rows in history:
                    self._write((), rows)

    def _clear_history(self) -> None:
        self._change("DELETE FROM history", [()])

    def append(self, rows: Sequence[RawRow]) -> None:
        with self._transaction():
            self._write((), rows)

    @contextlib.contextmanager
    def _stamping(self, stamp: Stamp) -> Iterator[None]:
        """A transaction that also stores the stamp."""
        if not self._is_stamped and not self._has_checksums():
            # At the first write rather than at the start, which must work on a full disk.
            with self._transaction():
                self._execute("ALTER TABLE records ADD COLUMN checksum BIGINT")
        with self._transaction():
            yield
            self._write([(STAMP, _CURRENT, stamp.encode())], ())
        if not self._is_stamped:
            # `check` can say little of a spool with no stamp, so a bad log must not take this one.
            with contextlib.suppress(SpoolFailure):
                self.checkpoint()
        self.stamp, self._is_stamped = stamp, True

    def _write(self, records: Iterable[Record], rows: Sequence[RawRow]) -> None:
        keyed = [(kind, os.fsencode(key), body) for kind, key, body in records]
        kept = [
            (kind, key, body, _checksum(kind, key, body))
            for kind, key, body in keyed
            if body is not None
        ]
        if kept:
            self._change(
                "INSERT INTO records (kind, key, body, checksum) VALUES (?, ?, ?, ?) ON CONFLICT "
                "(kind, key) DO UPDATE SET body = excluded.body, checksum = excluded.checksum",
                kept,
            )
        if gone := [record[:2] for record in keyed if record[2] is None]:
            self._change("DELETE FROM records WHERE kind = ? AND key = ?", gone)
        if rows:
            self._change(
                "INSERT INTO history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                rows,
            )

    def tidy(self, entries_kept: int, bytes_kept: float) -> bool:
        """Takes one short step to bring the history within both limits. False if none is left."""
        stamp, last = self.stamp, None
        if stamp.unmeasured:
            self._measure_a_page()
            return True
        sql = f"SELECT number, {_SIZE} FROM history ORDER BY number LIMIT {PAGE_ROWS}"
        left = stamp.history_bytes
        for number, size in list(self._query(sql)):
            is_kept = number > stamp.newest - entries_kept and left <= bytes_kept
            if is_kept or stamp.history_bytes - left >= BATCH_BYTES:
                break
            last, left = number, left - size
        if last is not None:
            with self._stamping(stamp._replace(history_bytes=left)):
                self._change("DELETE FROM history WHERE number <= ?", [(last,)])
        return last is not None

    def _measure_a_page(self) -> None:
        """The next commit stores the result."""
        sql = f"SELECT number, {_SIZE} FROM history WHERE number <= ? ORDER BY number DESC LIMIT ?"
        sizes = list(self._query(sql, (self.stamp.unmeasured, PAGE_ROWS)))
        self.stamp = self.stamp._replace(
            history_bytes=self.stamp.history_bytes + sum(size for _, size in sizes),
            unmeasured=sizes[-1][0] - 1 if sizes else 0,
        )

    def raw_history(self, after: int, until: int, limit: int = PAGE_ROWS) -> list[RawRow]:
        return self._raw_rows("history", after, until, limit)

    def raw_remains(self, after: int, until: int, limit: int) -> list[RawRow]:
        """`raw_history`, with any part that was set aside as damaged."""
        return self.raw_history(after, until, limit)

    def _raw_rows(self, table: str, after: int, until: int, limit: int) -> list[RawRow]:
        sql = f"SELECT * FROM {table} WHERE number > ? AND number <= ? ORDER BY number LIMIT ?"
        rows, size = [], 0
        for row in self._query(sql, (after, until, limit)):
            rows.append(row)
            if (size := size + _size(row)) >= BATCH_BYTES:
                break
        return rows

    def raw_pages(self) -> Iterator[list[RawRow]]:
        after = 0
        while rows := self.raw_history(after, self.newest):
            yield rows
            after = rows[-1][0]

    def history(self, after: int, job: int | None = None) -> list[HistoryRow]:
        """The next page of the history, or of one job's. A short page is the last."""
        test, values = ("", ()) if job is None else ("AND job = ?", (job,))
        sql = f"SELECT {_ROW} FROM history WHERE number > ? {test} ORDER BY number LIMIT ?"
        return self._decode_rows(self._query(sql, (after, *values, PAGE_ROWS)))

    def outcomes(self, after: int, owners: Sequence[str]) -> tuple[list[HistoryRow], int]:
        """These users' outcomes in the next page of the history, and that page's last number."""
        last = max(after, min(after + PAGE_ROWS, self.newest))
        rows = self._query(
            f"SELECT {_ROW} FROM history WHERE number > ? AND number <= ? AND outcome IS NOT NULL "
            f"AND owner IN ({','.join('?' * len(owners))}) ORDER BY number",
            (after, last, *map(os.fsencode, owners)),
        )
        return self._decode_rows(rows), last

    def summary(self, job: int) -> Summary | None:
        """What is kept of a job that has ended, if the history still has it."""
        sql = "SELECT summary FROM history WHERE job = ? AND summary IS NOT NULL"
        found = list(self._query(f"{sql} ORDER BY number DESC LIMIT 1", (job,)))
        with self._decoding():
            return parse(Summary, unpack(found[0][0])) if found else None

    def ended_jobs(self, newer_than: int, before: int | None) -> tuple[list[EndedJob], int | None]:
        """A page, newest first, and the `before` of the next, if any."""
        sql = "SELECT number FROM history WHERE number > ? ORDER BY number LIMIT 1"
        before = self.newest + 1 if before is None else before
        oldest = next((number for (number,) in list(self._query(sql, (newer_than,)))), before)
        first = max(oldest, before - SEARCH_ROWS)
        sql = f"{_SUMMARIES} AND number >= ? AND number < ? ORDER BY number DESC LIMIT ?"
        rows = list(self._query(sql, (first, before, ENDED_JOBS_AT_ONCE)))
        first = rows[-1][0] if len(rows) == ENDED_JOBS_AT_ONCE else first
        return [self._ended_job(*row) for row in rows], first if first > oldest else None

    def ended_job(self, job: int) -> EndedJob | None:
        rows = list(self._query(f"{_SUMMARIES} AND job = ? ORDER BY number DESC LIMIT 1", (job,)))
        return self._ended_job(*rows[0]) if rows else None

    def _ended_job(self, number: int, job: int, time: float, summary: bytes) -> EndedJob:
        sql = "SELECT job, name, line, reason, outcome FROM history WHERE job = ? AND number < ? "
        sql += "AND outcome IS NOT NULL ORDER BY number {} LIMIT 1"
        found = [list(self._query(sql.format(order), (job, number))) for order in ("ASC", "DESC")]
        with self._decoding():
            records = [each for rows in found for row in rows for each in task_records(*row)[:1]]
            return EndedJob(job, time, parse(Summary, unpack(summary)), records)

    def accounting(
        self, after: int, job: int | None, name: str, owner: str, since: float = 0
    ) -> tuple[list[AccountingEntry], int | None]:
        """A page of accounting lines with their reasons, and the `after` of the next, if any."""
        is_indexed = job is not None or name
        last = self.newest if is_indexed else min(after + SEARCH_ROWS, self.newest)
        given = {"job": job, "name": os.fsencode(name) or None, "owner": os.fsencode(owner) or None}
        wanted = {column: value for column, value in given.items() if value is not None}
        rows = self._query(
            "SELECT number, line, reason FROM history WHERE number > ? AND number <= ? "
            f"AND line != '' AND time >= ?{''.join(f' AND {each} = ?' for each in wanted)} "
            "ORDER BY number LIMIT ?",
            (after, last, since, *wanted.values(), PAGE_ROWS),
        )
        page, size = [], 0
        for number, line, reason in list(rows):
            page.append(AccountingEntry(line, os.fsdecode(reason)))
            size += len(line) + len(reason)
            if size >= PAGE_BYTES or len(page) == PAGE_ROWS:
                return page, number
        return page, last if last < self.newest else None

    def last_host(self, job: int, task: int) -> str:
        """Of a task that is over. Empty if it never ran."""
        # The database drops nearly all other lines, which is far quicker than parsing them.
        sql = f"SELECT {_ROW} FROM history WHERE job = ? AND number > ? AND line LIKE ? "
        sql += "ORDER BY number LIMIT 1"
        host, after, pattern = "", 0, f"%:{task}:%.______:%.______:%.______:%"
        while rows := self._decode_rows(self._query(sql, (job, after, pattern))):
            after, outcome = rows[0].number, rows[0].outcome
            with self._decoding():
                record = from_line(rows[0].line)
            if record.taskid == task and record.pe_taskid == "NONE":
                host = record.hostname
                if outcome and outcome.event in ("ended", "deleted"):
                    break
        return host

    def task_records(
        self, after: int, job: int | None, owner: str
    ) -> tuple[list[TaskRecord], int | None]:
        """A page of one job's, or else of one user's, and the `after` of the next, if any."""
        last = min(after + SEARCH_ROWS, self.newest) if job is None else self.newest
        column, value = ("owner", os.fsencode(owner)) if job is None else ("job", job)
        rows = self._query(
            "SELECT number, job, name, line, reason, outcome FROM history WHERE number > ? "
            f"AND number <= ? AND {column} = ? ORDER BY number LIMIT ?",
            (after, last, value, PAGE_ROWS),
        )
        page: list[TaskRecord] = []
        size = 0
        with self._decoding():
            for count, row in enumerate(list(rows), 1):
                page += task_records(*row[1:])
                size += len(row[5] or row[4])
                if size >= PAGE_BYTES or count == PAGE_ROWS:
                    return page, row[0]
        return page, last if last < self.newest else None

    def last_before(self, moment: float) -> int:
        """The number of an entry up to which all are older, unless the clock was set back."""
        low, high = 0, self.newest
        sql = "SELECT time FROM history WHERE number >= ? ORDER BY number LIMIT 1"
        while low < high:
            middle = (low + high + 1) // 2
            if any(time < moment for (time,) in list(self._query(sql, (middle,)))):
                low = middle
            else:
                high = middle - 1
        return low

    def _decode_rows(self, rows: Iterable[RawRow]) -> list[HistoryRow]:
        with self._decoding():
            return list(map(_history_row, rows))

    @contextlib.contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except _DECODING_ERRORS:
            raise self.damaged("an entry of the history is damaged") from None


_DECODING_ERRORS = ProtocolError, TypeError, ValueError
_COLUMN_TYPES = int, int, bytes, bytes, float, str, bytes


def is_sound(row: RawRow) -> bool:
    """Whether a row of the history can be decoded. The history has no checksums."""
    try:
        number, job, _, _, _, line, reason, outcome, summary = row
        _history_row((number, job, line, reason, outcome))
        if summary is not None:
            parse(Summary, unpack(summary))
    except _DECODING_ERRORS:
        return False
    return all(map(isinstance, row, _COLUMN_TYPES))


def _checksum(kind: str, key: bytes, body: bytes) -> int:
    return zlib.crc32(body, zlib.crc32(key, zlib.crc32(kind.encode())))


def _size(row: RawRow) -> int:
    return _ENTRY_OVERHEAD + sum(len(value) for value in row if isinstance(value, bytes | str))


def _with_counters(stamp: Stamp, records: Iterable[Record]) -> Stamp:
    for kind, _, body in records:
        if kind == "counters" and body:
            counters = unpack(body)
            epoch, next_job_id = int(counters["epoch"]), int(counters["next_job_id"])
            stamp = stamp._replace(epoch=epoch, next_job_id=next_job_id)
        elif kind == "authority" and body:
            stamp = stamp._replace(cluster=zlib.crc32(body))
    return stamp


def _history_row(columns: RawRow) -> HistoryRow:
    number, job, line, reason, outcome = columns
    return HistoryRow(
        number,
        job,
        line,
        os.fsdecode(reason),
        decode(Outcome, unpack(outcome)) if outcome else None,
    )


def _raw(number: int, entry: HistoryEntry) -> RawRow:
    name, owner, reason = map(os.fsencode, (entry.name, entry.owner, entry.reason))
    outcome = entry.outcome and pack(entry.outcome)
    summary = entry.summary and pack(dump(entry.summary))
    return number, entry.job, name, owner, entry.time, entry.line, reason, outcome, summary
