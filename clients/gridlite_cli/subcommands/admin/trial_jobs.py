"""`gridlite doctor`'s real jobs: one on each of some hosts, submitted as a user would."""

import os
import pwd
import random
import re
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from gridlite.errors import Refusal
from gridlite.formats.accounting import from_line
from gridlite.gdi.messages.admin import ClusterStatus, Finding
from gridlite.gdi.messages.jobs import COUNT_TASKS, LIST_ACCOUNTING, ListAccounting, OfJob
from gridlite_api.session import Session
from gridlite_cli.common.waiting import interrupt_on_termination

MAX_HOSTS = 16
POLL_SECONDS = 0.1
# Submits for root, whose jobs are refused by default. Every host has this account.
FALLBACK_USER = "nobody"
_NAME = f"gridlite-doctor-{os.getpid()}"
_JOB = "-N", _NAME, "-wd", "/", "-o", os.devnull, "-j", "y", "-m", "n", "-sync", "n"
_TRY_AGAIN_STATUS = 25
_ANOTHER_WAY = "`--user NAME` tries another user, and `-- -P physics` adds options of qsub"


@dataclass
class Trial:
    passed: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    # Why no job was run, where that is no fault.
    notes: list[str] = field(default_factory=list)


class _Submitter:
    """Runs the installed qsub, qdel and qconf, so that the trial tests them too."""

    def __init__(self, session: Session, user: str, options: list[str]) -> None:
        self.user = user
        self._cell = session.cell
        self._options = options
        self._identity: dict[str, Any] = {"env": os.environ | self._cell.variables()}
        if user:
            entry = pwd.getpwnam(user)
            self._identity |= {"user": entry.pw_uid, "group": entry.pw_gid}
            self._identity["extra_groups"] = os.getgrouplist(user, entry.pw_gid)
            # Nothing of root's environment is for another user to read.
            kept = {n: os.environ[n] for n in ("GRIDLITE_HOST",) if n in os.environ}
            self._identity["env"] = kept | self._cell.variables() | {"HOME": entry.pw_dir}

    def run(self, command: str, *words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [f"{self._cell.binaries}/{command}", *words],
            input="exit 0\n",
            capture_output=True,
            errors="replace",
            cwd="/",
            check=False,
            # Without the terminal, which may be root's.
            start_new_session=True,
            **self._identity,
        )

    def qsub(self, *words: str) -> subprocess.CompletedProcess[str]:
        return self.run("qsub", *self._options, *_JOB, "-terse", *words)


def run_trial(
    session: Session, status: ClusterStatus, user: str, options: list[str], seconds: float
) -> Trial:
    trial, submitter = Trial(), _Submitter(session, user, options)
    hosts = {host.name: host.used for host in status.hosts if host.is_up and host.slots}
    if not hosts and status.pools:
        return Trial(notes=["no job was tried, as that would have started a host of a pool"])
    if not hosts:
        cure = "add a host with `gridlite join`, or give a queue slots: see `qstat -f`"
        return Trial(findings=[Finding("jobs", "no host that is up has a slot", cure)])
    try:
        verdict = submitter.qsub("-w", "v")
        if not (os.getuid() or user) and "lower than minimum" in verdict.stderr:
            submitter = _Submitter(session, FALLBACK_USER, options)
            verdict = submitter.qsub("-w", "v")
    except OSError as error:
        problem = f"{session.cell.binaries}/qsub cannot be run: {error.strerror}"
        return Trial(findings=[Finding("jobs", problem, "`gridlite up` writes it anew")])
    if verdict.returncode:
        problem = f"no job of {submitter.user or 'yours'} can run: {_cause(verdict)}"
        if submitter.user != user:  # a site may well shut that user out
            return Trial(notes=[problem, _ANOTHER_WAY])
        return Trial(findings=[Finding("jobs", problem, _ANOTHER_WAY)])

    interrupt_on_termination()
    known = submitter.run("qconf", "-suserl").stdout.split()
    try:
        jobs = dict(_submit(submitter, hosts, trial))
        _await_ends(session, jobs, seconds, hosts, trial)
    finally:
        submitter.run("qdel", _NAME)  # by name, as Ctrl-C may have come before an id
        if (
            submitter.user == FALLBACK_USER and FALLBACK_USER not in known
        ):  # enforce_user may have added it
            _Submitter(session, "", []).run("qconf", "-duser", FALLBACK_USER)
    return trial


def _submit(
    submitter: _Submitter, hosts: dict[str, int], trial: Trial
) -> Iterator[tuple[int, str]]:
    """Only where a job can start at once, so that none waits in a full cluster."""
    if (now := submitter.qsub("-w", "p")).returncode:
        if any(hosts.values()):
            trial.notes.append(f"no job was tried, as none can start just now: {_cause(now)}")
        else:
            problem = f"no job can start, though none is running: {_cause(now)}"
            trial.findings.append(Finding("jobs", problem, "see `qstat -f -explain aAE`"))
        return
    idlest_first = sorted(hosts, key=lambda host: (hosts[host], random.random()))
    with_room = (
        h for h in idlest_first if not submitter.qsub("-w", "p", "-q", f"*@{h}").returncode
    )
    for host in islice(with_room, MAX_HOSTS):
        made = submitter.qsub("-w", "n", "-q", f"*@{host}")
        if made.returncode == _TRY_AGAIN_STATUS:
            trial.notes.append(f"no job was tried on {host}: {_cause(made)}")
            return
        if made.returncode:
            trial.findings.append(Finding("jobs", f"qsub failed: {_cause(made)}", _ANOTHER_WAY))
            return
        yield int(made.stdout.partition(".")[0]), host


def _await_ends(
    session: Session, jobs: dict[int, str], seconds: float, hosts: dict[str, int], trial: Trial
) -> None:
    """By the accounting, which also has the attempts that failed and were queued again."""
    deadline = time.monotonic() + seconds
    for job, host in jobs.items():
        while not (attempts := session.call(LIST_ACCOUNTING, ListAccounting(job=job)).items):
            if time.monotonic() > deadline:
                break
            time.sleep(POLL_SECONDS)
        if attempts:
            line, reason = attempts[0]
            if (record := from_line(line)).failed or record.exit_status:
                problem = reason or f"it exited with status {record.exit_status}"
                cure = f"mend that; if `qstat -f` shows state E, then run `qmod -cq '*@{host}'`"
                trial.findings.append(Finding("jobs", f"{host}: job {job} failed: {problem}", cure))
            else:
                trial.passed.append(host)
        elif any(hosts.values()) and _is_waiting(session, job):
            trial.notes.append(f"{host}: job {job} was still waiting behind other jobs")
        else:
            problem = f"{host}: job {job}, which does nothing, has not ended in {seconds:g} s"
            trial.findings.append(Finding("jobs", problem, "see the logs of that host's daemons"))


def _is_waiting(session: Session, job: int) -> bool:
    return bool(session.call(COUNT_TASKS, OfJob(job=job)).waiting)


def _cause(done: subprocess.CompletedProcess[str]) -> str:
    lines = (line for line in (done.stderr + done.stdout).splitlines() if line != "Exiting.")
    return re.sub(r"^(Unable to run job: )?(Job \d+ )?", "", next(lines, "qsub said nothing"))


def check_user(user: str) -> None:
    if os.getuid():
        raise Refusal("only root can use --user")
    try:
        pwd.getpwnam(user)
    except KeyError:
        raise Refusal(f'there is no user "{user}" on this host') from None
