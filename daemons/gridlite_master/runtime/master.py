"""The running master: what request handlers and host links have to work with."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator
from typing import BinaryIO

from gridlite.cell import Cell
from gridlite.errors import Busy, Refusal
from gridlite.gdi.codec import dump
from gridlite.gdi.message import Method, Reply, Request
from gridlite.gdi.server import tls
from gridlite.gdi.server.connection import Connection, in_background
from gridlite.gdi.server.limits import Limits
from gridlite.system.certificates import new_key
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.effects import Effects
from gridlite_master.runtime import host_aliases
from gridlite_master.runtime.engine import Engine
from gridlite_master.runtime.event_log import EventLog
from gridlite_master.runtime.exports import AccountingExport, MailSender
from gridlite_master.runtime.fair_queue import FairQueue
from gridlite_master.runtime.job_changes import JobChangeLog
from gridlite_master.runtime.jsv_workers import JsvWorkers
from gridlite_master.spool.loading import authority_of
from gridlite_master.spool.store import Spool

log = logging.getLogger(__name__)

MAX_WAITERS = 50_000
HOST_SECONDS = 20


class Master:
    def __init__(self, cell: Cell, cluster: Cluster, spool: Spool, stopping: asyncio.Event) -> None:
        self.cell = cell
        self.cluster = cluster
        self.port = int(cell.master_setting("port") or cell.master_port)
        self.authority = authority_of(cluster)
        self.certify_self()
        self.bounds = Limits()
        self.engine = Engine(cluster, spool, self.bounds, self._deliver)
        self.fair_queue = FairQueue(self.bounds)
        self.verifiers = JsvWorkers(cell, cluster, self.bounds, stopping)
        self.accounting = AccountingExport(cell, self.engine)
        self.links: dict[str, Connection] = {}
        self.changes_under_way: dict[str, asyncio.Task[object]] = {}
        # The keys, as in `Cluster.submit_keys`, of the jobs that a verifier is looking at.
        self.submit_keys_in_use: set[str] = set()
        self.job_changes = JobChangeLog()
        self.stopping = stopping
        # The id and the unlinked file of the backup that a client is fetching.
        self.backup: tuple[str, BinaryIO] | None = None
        self._mail_sender = MailSender(self.bounds)
        # With a sender of its own, so that the mail of users' jobs does not crowd out the admins'.
        self.event_log = EventLog(cluster, MailSender(Limits()).post)
        self._waiters = self.bounds.new("clients waiting for jobs", MAX_WAITERS)
        self._watching: dict[int | str, set[asyncio.Event]] = {}
        in_background(host_aliases.refresh_forever(cell, self.engine))

    def certify_self(self) -> None:
        """Makes a new key and certificate. Neither is stored, as the master holds the CA's key."""
        key, public_key = new_key()
        trusted = self.authority.certificate
        own = self.authority.certify(f"master:{self.cell.host}:", public_key) + key
        self.server_tls = tls.context(True, trusted, own)
        self.client_tls = tls.context(False, trusted, own)
        # A host that is joining has no certificate yet: its token stands for one.
        self.joining_tls = tls.context(True, b"", own)

    async def ask_host(self, name: str, method: Method[Request, Reply], request: Request) -> Reply:
        try:
            if name not in self.links:
                raise Refusal("it is not connected")
            async with asyncio.timeout(HOST_SECONDS):
                return await self.links[name].call(method, request)
        except TimeoutError:
            raise Refusal(f"host {name}: no answer in {HOST_SECONDS} s") from None
        except Busy:
            raise
        except Refusal as refusal:
            raise Refusal(f"host {name}: {refusal.message[:5000]}") from None

    @contextlib.contextmanager
    def subscribe(self, *subjects: int | str) -> Iterator[asyncio.Event]:
        """An event that is set after each commit that changes these jobs, or these users' jobs."""
        if not self._waiters.has_room():
            self._waiters.refuse()
            raise Busy("too many clients are waiting for jobs", 5000)
        changed_jobs = asyncio.Event()
        for subject in subjects:
            self._watching.setdefault(subject, set()).add(changed_jobs)
        self._waiters.add()
        try:
            yield changed_jobs
        finally:
            self._waiters.remove()
            for subject in set(subjects):
                self._watching[subject].remove(changed_jobs)
                if not self._watching[subject]:
                    del self._watching[subject]

    def _deliver(self, effects: Effects) -> None:
        for host, session, kind, body in effects.messages:
            known = self.cluster.hosts.get(host)
            if (link := self.links.get(host)) and known and known.session == session:
                try:
                    link.send(kind, dump(body))
                except Refusal as refusal:
                    log.error("cannot send %s to %s: %s", kind, host, refusal.message)
        for subject in effects.changed_jobs | {
            entry.owner for entry in effects.history if entry.outcome and entry.outcome.event
        }:
            for changed_jobs in self._watching.get(subject, ()):
                changed_jobs.set()
        self.job_changes.note(effects)
        if effects.history:
            self.accounting.wanted.set()
        for mail in effects.mail:
            self._mail_sender.post(mail)
        for entry in effects.log:
            self.event_log.write(entry)
