"""The runs on this host: hands them to shepherds, and their reports to the master."""

import asyncio
import contextlib
import logging
import os
import signal
import socket
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from gridlite.cell import Cell
from gridlite.errors import ProtocolError
from gridlite.gdi.codec import dump, parse
from gridlite.gdi.messages.execd import Acknowledge
from gridlite.gdi.server.connection import in_background
from gridlite.gdi.server.limits import Limits
from gridlite.gdi.server.local_socket import LocalLink, connect_local
from gridlite.model.runs import DesiredState, Failure, Report, RunKey, RunResult, RunSpec
from gridlite.system.disk import reserve, write_atomically
from gridlite.system.run_dir import (
    LAST_POSSIBLE_REPORT,
    LAST_REPORT,
    RunDirectory,
    claims_dir,
    stored_runs,
)
from gridlite_execd import first_release
from gridlite_execd.output import OutputReaders
from gridlite_execd.shepherd_link import ShepherdLink

log = logging.getLogger(__name__)

TERMINATED_SECONDS = 2
# The rest wait on this host's disk, so a flood of tasks cannot pile up in the master.
MAX_REPORTS_IN_FLIGHT = 256
# What must be free again before a host whose disk was full takes jobs.
ROOM_BYTES = 1 << 20
# A result that the master has not taken after this long, or twice that, is synced to the disk.
SYNC_SECONDS = 0.5
# After that many, a run whose own shepherds keep dying gets another only at each sweep.
QUICK_MOVES = 3


@dataclass(slots=True)
class _Run:
    directory: RunDirectory
    # To the shepherd that has it, if one does.
    link: LocalLink | None = None
    # The name of the first release's shepherd that has it instead.
    old_shepherd: str = ""
    desired: DesiredState | None = None
    # How often a shepherd has been forked for it.
    moves: int = 0
    # Its last report, if the shepherd sent that instead of writing it. The run then has no other.
    result: Any = None
    # The numbers of the reports that are on their way to the master.
    sent: set[int] = field(default_factory=set)
    held_until: float = 0


class Runs:
    def __init__(self, cell: Cell, limits: Limits) -> None:
        self._cell = cell
        self.shepherd = ShepherdLink(cell, self._on_message, self._on_close, self._on_link_change)
        self.output = OutputReaders(self.shepherd, limits)
        self.on_availability_change: Callable[[], None] = lambda: None
        self._disk_error = ""
        self._in_flight = limits.new("reports on their way to the master", MAX_REPORTS_IN_FLIGHT)
        self._runs: dict[RunKey, _Run] = {}
        # The connections to the shepherds that have one run each.
        self._own_links: dict[LocalLink, _Run] = {}
        # Those to spare shepherds, which have many, by the names of their sockets.
        self._spare_links: dict[str, LocalLink] = {}
        self._unsent: dict[RunKey, None] = {}
        # The runs whose results came in this period of SYNC_SECONDS, and in the one before.
        self._unsynced: tuple[list[RunKey], list[RunKey]] = [], []
        # Set while there is a master to send to.
        self._send: Callable[[str, object], None] | None = None
        self.incarnation = self._recover()

    @property
    def unavailable_reason(self) -> str:
        """Why no run can be taken, while that lasts."""
        return self._disk_error or self.shepherd.unavailable_reason

    def keys(self) -> tuple[RunKey, ...]:
        return tuple(self._runs)

    def connect(self, send: Callable[[str, object], None] | None) -> None:
        """What was on its way over the last connection may not have arrived, and is sent again."""
        self._send = send
        self._in_flight.remove(self._in_flight.used)
        for run in self._runs.values():
            run.sent.clear()
        self._unsent = dict.fromkeys(self._runs)
        self._send_reports()

    def on_start(self, body: Any) -> None:
        # The shepherd checks the rest.
        key = parse(RunKey, isinstance(body, dict) and body.get("key"))
        if key in self._runs:
            return
        directory = RunDirectory(self._cell.runs_dir, key)
        try:
            directory.create(body)
        except OSError as error:
            directory.remove()
            self._refuse(
                key, f"cannot write to {self._cell.runs_dir} on {self._cell.host}: {error.strerror}"
            )
            return
        self._runs[key] = _Run(directory)
        self._give(self._runs[key], self.shepherd.link)

    def on_desired_state(self, desired: DesiredState) -> None:
        if run := self._runs.get(desired.key):
            run.desired = desired
            # For a shepherd that takes the run over while execd is away.
            try:
                run.directory.make()
                run.directory.write("control", desired)
            except OSError as error:
                log.error("cannot keep the control for %s: %s", desired.key, error.strerror)
            self._tell(run, "control", desired)

    def on_acknowledge(self, acknowledge: Acknowledge) -> None:
        if (run := self._runs.get(acknowledge.key)) and acknowledge.number in run.sent:
            run.sent.remove(acknowledge.number)
            self._in_flight.remove()
            if acknowledge.last:
                self._in_flight.remove(len(run.sent))
                del self._runs[acknowledge.key]
                run.directory.remove()
            else:
                run.directory.drop(run.directory.report_name(acknowledge.number))
            self._send_reports()

    def hand_over(self, key: RunKey, connection: socket.socket) -> bool:
        """Gives a connection to the run's shepherd. False if it cannot take one just now."""
        run = self._runs.get(key)
        is_entered = run and run.desired and run.desired.credential
        if not run or not (run.old_shepherd or run.link in self._own_links or is_entered):
            return False
        if run.link and run.link.socket.is_behind:
            return False
        try:
            return self._tell(run, "connection", key, connection)
        except OSError:
            return False

    def sweep(self) -> None:
        """Looks after the runs that no shepherd is connected for."""
        if self._disk_error:
            self._try_the_disk()
        self._place_all()

    def _tell(
        self, run: _Run, kind: str, body: object, passed: socket.socket | None = None
    ) -> bool:
        if run.link:
            run.link.send(kind, body, passed)
        elif run.old_shepherd:
            return first_release.tell(self._cell, run.old_shepherd, kind, body, passed)
        return run.link is not None

    def _give(self, run: _Run, link: LocalLink | None) -> None:
        """A shepherd finds out for itself whether the run is to be started, resumed or given up."""
        run.link = link
        self._tell(run, "start", run.directory.key)
        if run.desired:
            self._tell(run, "control", run.desired)

    def _place_all(self) -> None:
        for run in self._runs.values():
            if not (run.link or run.result or LAST_POSSIBLE_REPORT in run.sent):
                self._place(run)
        self._send_reports()

    def _place(self, run: _Run) -> None:
        cell, key = self._cell, run.directory.key
        run.link = None
        try:
            # Before looking for reports, or a shepherd that reports and then exits would seem lost.
            if run.old_shepherd and not first_release.is_alive(cell, run.old_shepherd):
                run.old_shepherd = ""
            if self._has_ended(run):
                return
            if run.old_shepherd:
                if run.desired:  # in case its queue was full
                    self._tell(run, "control", run.desired)
            elif (spare := self._spare_for(key)) in self._spare_links:
                self._give(run, self._spare_links[spare])
            elif connection := connect_local(cell.shepherds_dir, str(key)):
                link = LocalLink(connection, self._on_message, self._on_close)
                if spare:
                    self._spare_links[spare] = link
                else:
                    self._own_links[link] = run
                self._give(run, link)
            else:
                self._give(run, self.shepherd.link)
        except OSError as error:
            log.warning("cannot look after run %s just now: %s", key, error)

    def _spare_for(self, key: RunKey) -> str:
        with contextlib.suppress(OSError):
            return os.readlink(f"{self._cell.shepherds_dir}/{key}")
        return ""

    def _on_link_change(self) -> None:
        self._place_all()
        self.on_availability_change()

    def _on_close(self, link: LocalLink) -> None:
        if run := self._own_links.pop(link, None):
            if run.link is link and run.directory.key in self._runs:
                self._place(run)
                self._send_reports()
            return
        for run in self._runs.values():
            if run.link is link:
                run.link = None
        for name in [name for name, each in self._spare_links.items() if each is link]:
            del self._spare_links[name]
            self._place_all()

    def _on_message(self, link: LocalLink, kind: str, body: Any, _: object) -> None:
        if kind == "progress":
            if self._send:
                self._send("progress", body)
            return
        run = self._runs.get(key := RunKey(*(body["key"] if kind == "result" else body)))
        if run is None:
            if kind == "finished":  # it was asked about a run that the master has taken since
                RunDirectory(self._cell.runs_dir, key).remove()
            return
        if kind == "moved" and run.link is link:
            run.link, run.moves = None, run.moves + 1
            if run.moves <= QUICK_MOVES:
                self._place(run)
        elif kind == "result":
            run.link, run.result = None, body
            if not any(self._unsynced):
                asyncio.get_running_loop().call_later(SYNC_SECONDS, self._sync_results)
            self._unsynced[0].append(key)
        elif kind == "finished":
            run.link = None  # if its report turns out to be missing, the next sweep asks again
        self._unsent[key] = None
        self._send_reports()

    def _sync_results(self) -> None:
        recent, older = self._unsynced
        self._unsynced = [], recent
        if recent:
            asyncio.get_running_loop().call_later(SYNC_SECONDS, self._sync_results)
        untaken = [run for key in older if (run := self._runs.get(key))]
        for run in untaken:
            with contextlib.suppress(OSError):  # it is still in memory, and in the journal
                run.directory.write(LAST_REPORT, run.result)
        if untaken:
            in_background(asyncio.to_thread(_flush_reports, untaken))

    def _has_ended(self, run: _Run) -> bool:
        """Also notes reports that have yet to be sent."""
        numbers = run.directory.report_numbers()
        if not run.sent.issuperset(numbers):
            self._unsent[run.directory.key] = None
        report = numbers and self._read_report(run, numbers[-1])
        return bool(report and report.get("ending") is not None)

    def _read_report(self, run: _Run, number: int) -> Any:
        """It is checked here, as the master hangs up on a host that sends a malformed one."""
        name = run.directory.report_name(number)
        with contextlib.suppress(ProtocolError):
            report = parse(Report, body := run.directory.read(name))
            if (report.key, report.number) == (run.directory.key, number):
                return body
        log.error("dropping %s/%s, which is damaged", run.directory.path, name)
        run.directory.drop(name)
        return None

    def _send_reports(self) -> None:
        try:
            while self._send and self._unsent:
                run = self._runs.get(key := next(iter(self._unsent)))
                if run and not self._send_reports_of(run, self._send):
                    return
                del self._unsent[key]
        except OSError as error:
            log.warning("cannot read reports just now: %s", error)

    def _send_reports_of(self, run: _Run, send: Callable[[str, object], None]) -> bool:
        """False if some have to wait."""
        for number in [LAST_POSSIBLE_REPORT] if run.result else run.directory.report_numbers():
            if not self._in_flight.has_room():
                self._in_flight.refuse()
                return False
            if number not in run.sent and (report := run.result or self._read_report(run, number)):
                if self._is_held_back(run, report):
                    return False
                run.sent.add(number)
                self._in_flight.add()
                send("report", report)
        return True

    def _is_held_back(self, run: _Run, report: Any) -> bool:
        """When a pool's host is taken away, its jobs may get SIGTERM just before execd does.

        They must count as lost with the host, and so run again, rather than as having failed.
        """
        if "leave_after" not in self._cell.settings or run.desired or not report.get("ending"):
            return False
        loop = asyncio.get_running_loop()
        if not run.held_until and report["ending"].get("exit_status") == 128 + signal.SIGTERM:
            run.held_until = loop.time() + TERMINATED_SECONDS
            loop.call_later(TERMINATED_SECONDS + 0.1, self._send_reports)
        return loop.time() < run.held_until

    def _refuse(self, key: RunKey, reason: str) -> None:
        """Not kept on disk: if this is lost, the master sends the run again."""
        self._set_disk_error(reason)
        result = RunResult(
            failed=Failure.BEFORE_JOB.value, reason=reason, disposition="requeue", has_begun=False
        )
        if self._send:
            self._send("report", dump(Report(key=key, number=1, result=result)))

    def _set_disk_error(self, error: str) -> None:
        if error != self._disk_error:
            log.warning("%s", error or "taking jobs again")
            self._disk_error = error
            self.on_availability_change()

    def _try_the_disk(self) -> None:
        with contextlib.suppress(OSError):
            os.makedirs(self._cell.runs_dir, exist_ok=True)
            with tempfile.TemporaryFile(dir=self._cell.runs_dir) as file:
                reserve(file.fileno(), ROOM_BYTES)
            self._set_disk_error("")

    def _recover(self) -> str:
        """Takes up the runs that the last execd left, and returns this host's incarnation."""
        runs_dir = self._cell.runs_dir
        with open("/proc/sys/kernel/random/boot_id") as file:
            boot = file.read().strip()
        try:
            with open(f"{runs_dir}/incarnation", errors="replace") as file:
                incarnation = file.read()
        except FileNotFoundError:
            incarnation = ""
        rebooted = not incarnation.startswith(boot)
        os.makedirs(claims_dir(runs_dir), 0o700, exist_ok=True)
        for key in stored_runs(runs_dir):
            self._recover_run(RunDirectory(runs_dir, key), rebooted)
        if rebooted:
            incarnation = f"{boot} {os.urandom(8).hex()}"
            write_atomically(f"{runs_dir}/incarnation", incarnation.encode(), sync=True)
        return incarnation

    def _recover_run(self, directory: RunDirectory, rebooted: bool) -> None:
        run = _Run(directory)
        try:
            parse(RunSpec, directory.read("order"))
        except ProtocolError:
            if not (directory.may_have_started(directory.names()) or self._has_ended(run)):
                directory.remove()  # the master will send it again
                return
            log.warning("%s is damaged; the run will not be started again", directory.path)
        self._runs[directory.key] = run
        run.old_shepherd = directory.first_release_shepherd()
        # A claim is not synced, so after a reboot a run that looks unclaimed may have started.
        if rebooted and not self._has_ended(run):
            directory.abandon(f"host {self._cell.host} was restarted")


def _flush_reports(runs: list[_Run]) -> None:
    for run in runs:
        run.directory.flush_reports()
