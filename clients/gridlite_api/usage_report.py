"""Who used how much of the cluster in a period, and how long they waited."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TYPE_CHECKING, cast

from gridlite.errors import Refusal
from gridlite.formats.accounting import Record, from_line
from gridlite.gdi.messages.jobs import LIST_ACCOUNTING, ListAccounting
from gridlite_api.session import Session

if TYPE_CHECKING:
    from gridlite_api import shapes

# What a report can group by, and the field of the accounting record that holds it.
GROUPINGS = {
    "user": "owner",
    "group": "group",
    "project": "project",
    "department": "department",
    "account": "account",
    "queue": "qname",
    "host": "hostname",
}
_HOUR = 3600
# The history is searched by the master's clock, and a record has the times of its host's.
_CLOCK_SLACK = 86400


@dataclass(frozen=True)
class UsageRow:
    # A value for each grouping that was asked for. The total's are empty.
    key: tuple[str, ...]
    # The runs that began in the period, and those of them that did not succeed.
    runs: int
    failed: int
    # A run that crosses an end of the period counts in proportion, so that periods add up.
    slot_hours: float
    cpu_hours: float
    memory_gib_hours: float
    # Seconds from submission to start, or None if no run started.
    median_wait: int | None
    p95_wait: int | None
    longest_wait: int | None


@dataclass(frozen=True)
class UsageReport:
    # With the most slot-hours first.
    rows: list[UsageRow]
    total: UsageRow


def records_since(session: Session, since: float, user: str = "") -> Iterator[Record]:
    """The history's records that may have ended at or after `since`."""
    request = ListAccounting(owner=user, since=max(0.0, since - _CLOCK_SLACK))
    return (from_line(entry.line) for entry in session.pages(LIST_ACCOUNTING, request))


def summarise(
    records: Iterable[Record], by: Sequence[str], since: float, until: float
) -> UsageReport:
    """The period includes `since`, and ends just before `until`."""
    if unknown := [each for each in by if each not in GROUPINGS]:
        raise Refusal(f"cannot group by {unknown[0][:40]!r}", f"choose from {', '.join(GROUPINGS)}")
    positions = [Record._fields.index(GROUPINGS[each]) for each in by]
    sums: defaultdict[tuple[str, ...], _Sums] = defaultdict(_Sums)
    total = _Sums()
    for record in records:
        # A run that could not be started has no times of its own.
        start = record.start_time or record.qsub_time
        end = max(start, record.end_time)
        began_within = since <= start < until
        overlap = min(end, until) - max(start, since)
        if began_within or overlap > 0:
            part = overlap / (end - start) if end > start else 1.0
            sums[tuple(str(record[at]) for at in positions)].add(record, part, began_within)
            total.add(record, part, began_within)
    rows = [each.row(key) for key, each in sums.items()]
    rows.sort(key=lambda row: (-row.slot_hours, row.key))
    return UsageReport(rows, total.row(("",) * len(by)))


@dataclass
class _Sums:
    runs: int = 0
    failed: int = 0
    slot_seconds: float = 0.0
    cpu_seconds: float = 0.0
    gib_seconds: float = 0.0
    # How many runs waited each number of seconds: far smaller than a list of the runs.
    waits: Counter[int] = field(default_factory=Counter)

    def add(self, record: Record, part: float, began_within: bool) -> None:
        self.cpu_seconds += record.cpu * part
        self.gib_seconds += record.mem * part
        # A task of a parallel job runs on slots that the job's own record counts.
        if record.pe_taskid != "NONE":
            return
        if record.start_time:
            self.slot_seconds += record.slots * max(0, record.end_time - record.start_time) * part
        if began_within:
            self.runs += 1
            self.failed += bool(record.failed or record.exit_status)
            if record.start_time and record.qsub_time:
                self.waits[max(0, record.start_time - record.qsub_time)] += 1

    def row(self, key: tuple[str, ...]) -> UsageRow:
        waits = sorted(self.waits)
        counts = list(accumulate(self.waits[wait] for wait in waits))

        def percentile(percent: int) -> int | None:
            if not waits:
                return None
            return waits[bisect_left(counts, math.ceil(counts[-1] * percent / 100))]

        return UsageRow(
            key=key,
            runs=self.runs,
            failed=self.failed,
            slot_hours=self.slot_seconds / _HOUR,
            cpu_hours=self.cpu_seconds / _HOUR,
            memory_gib_hours=self.gib_seconds / _HOUR,
            median_wait=percentile(50),
            p95_wait=percentile(95),
            longest_wait=percentile(100),
        )


def usage_document(row: UsageRow, by: Sequence[str]) -> "shapes.UsageRow":
    """The shape of a row in `--json` and `--csv`."""
    figures: shapes.UsageRow = {
        "runs": row.runs,
        "failed": row.failed,
        "slot_hours": round(row.slot_hours, 4),
        "cpu_hours": round(row.cpu_hours, 4),
        "memory_gib_hours": round(row.memory_gib_hours, 4),
        "median_wait_seconds": row.median_wait,
        "p95_wait_seconds": row.p95_wait,
        "longest_wait_seconds": row.longest_wait,
    }
    return cast("shapes.UsageRow", {**dict(zip(by, row.key, strict=True)), **figures})
