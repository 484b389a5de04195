"""The columns of a job's line in qstat and qhost."""

from __future__ import annotations

import time

from gridlite.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container

    from gridlite_cli.reports.job_rows import Row

GIB = 1 << 30


class JobTable:
    def __init__(self, flags: Container[str], queue_width: int, by_slot: bool) -> None:
        """A `queue_width` of 0 leaves that column out."""
        self.ext, self.pri, self.urg = "-ext" in flags, "-pri" in flags, "-urg" in flags
        self.pe_tasks = "-t" in flags
        self.has_time = not self.ext or self.pri or self.urg or self.pe_tasks
        self.queue_width = queue_width
        self.by_slot = by_slot
        self._dates: dict[int, str] = {}

    def heading(self) -> list[str]:
        ext, pri, urg = self.ext, self.pri, self.urg
        titles = (
            "job-ID  prior   ",
            "nurg    " * (pri or urg),
            "npprior " * pri,
            "ntckts  " * (pri or ext),
            "urg      rrcontr  wtcontr  dlcontr  " * urg,
            " ppri " * pri,
            "name       user         ",
            "project          department " * ext,
            "state ",
            "submit/start at     " * self.has_time,
            " deadline           " * urg,
            "cpu        mem     io      tckts ovrts otckt ftckt stckt share " * ext,
            "queue".ljust(self.queue_width + 1),
            "master " if self.by_slot else "slots ",
            "ja-task-ID ",
            "task-ID state cpu        mem     io      stat failed " * self.pe_tasks,
        )
        extra = 79 * ext + 35 * pri + 64 * urg + self.by_slot + 53 * self.pe_tasks
        return ["".join(titles), "-" * (83 + self.queue_width + extra)]

    def line(self, row: Row) -> str:
        # printf-style formatting is twice as fast as an f-string with widths.
        text = "%7d %7.5f %s%-10.10s %-12.12s %s%-5.5s %s" % (  # noqa: UP031
            row["id"],
            row["priority"],
            self._standing(row) if self.ext or self.pri or self.urg else "",
            row["name"],
            row["owner"],
            f"{row['project'] or 'NA':<16.16} {row['department']:<10.10} " if self.ext else "",
            row["state"],
            self._date(row["time"]) if self.has_time else "",
        )
        if self.urg:
            text += self._date(row["deadline"]) if row["deadline"] else " " * 20
        if row.get("continues"):
            text = " " * len(text)
        if self.ext:
            text += _usage_and_tickets(row)
        if width := self.queue_width:
            text += row.get("queue", "")[:width].ljust(width + 1)
        text += f"{row.get('role', ''):<7}" if self.by_slot else f"{row['slots']:5} "
        text += row["tasks"] or "       "
        if self.pe_tasks and "pe" in row and (row["pe_task"] or row["usage"]):
            text += _pe_task(row)
        return printable(text)

    def _standing(self, row: Row) -> str:
        parts = [row[f"{kind}urgency"] for kind in ("", "resource_", "waiting_", "deadline_")]
        urgencies = "".join(f"{part:8.0f} " if part < 1e8 else f"{part:8.3g} " for part in parts)
        return "".join(
            (
                f"{row['normalised_urgency']:7.5f} " * (self.pri or self.urg),
                f"{row['normalised_priority']:7.5f} " * self.pri,
                f"{row['normalised_tickets']:7.5f} " * (self.pri or self.ext),
                urgencies * self.urg,
                f"{row['posix_priority']:5} " * self.pri,
            )
        )

    def _date(self, moment: int) -> str:
        if moment not in self._dates:
            self._dates[moment] = time.strftime("%m/%d/%Y %H:%M:%S ", time.localtime(moment))
        return self._dates[moment]


def clock(seconds: float, always_days: bool = False) -> str:
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    return f"{days}:" * bool(days or always_days) + f"{hour:02}:{minute:02}:{second:02}"


def _usage(row: Row, always_days: bool) -> str:
    if usage := row.get("usage"):
        cpu = clock(usage["cpu"], always_days)
        return f"{cpu} {usage['mem'] / GIB:7.5f} {usage['io'] / GIB:7.5f} "
    return "NA         NA      NA      " if "grants" in row else " " * 27


def _usage_and_tickets(row: Row) -> str:
    if row["state"] == "z":
        return _usage(row, True) + "   NA " * 6
    total, override, functional, share_tree = row["tickets"].values()
    counts = total, row["override_tickets"], override, functional, share_tree
    return f"{_usage(row, True)}{''.join(f'{count:5} ' for count in counts)}{row['share']:4.2f}  "


def _pe_task(row: Row) -> str:
    return f"   {row['pe_task']:<12} {row['state']:<5.5} {_usage(row, False)}"
