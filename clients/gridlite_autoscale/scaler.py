"""Carries out the policy for one pool: has the provider work in threads, and tells the master."""

import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, Protocol

from gridlite.errors import Refusal
from gridlite.gdi.message import Method, Reply, Request
from gridlite.gdi.messages.pools import (
    MAX_AT_ONCE,
    START_HOSTS,
    UPDATE_HOSTS,
    HostToken,
    HostUpdate,
    PoolRow,
    StartHosts,
    UpdateHosts,
)
from gridlite.system.pool_files import Ticket
from gridlite_autoscale import policy
from gridlite_autoscale.policy import Sighting, Sightings
from gridlite_autoscale.providers.base import Provider

log = logging.getLogger(__name__)

# Between looks at the provider: at least, while a host is starting or away, and otherwise.
EAGER_SECONDS, CALM_SECONDS = 2, 60
# An idle host waits at least this long for a master that is only being restarted.
LEAST_PATIENCE_SECONDS = 60
MAX_TEXT = 1000


class Master(Protocol):
    def call(self, method: Method[Request, Reply], request: Request, /) -> Reply: ...


class PoolScaler:
    """All that it remembers is what is under way, and a new one does well enough without that."""

    def __init__(
        self, provider: Provider, threads: Executor, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.provider, self._threads, self._clock = provider, threads, clock
        self._starting: dict[str, Future[None]] = {}
        self._stopping: dict[str, Future[None]] = {}
        # By host whose stop has failed: how often, when to try again, and why.
        self._stuck: dict[str, tuple[int, float, str]] = {}
        self._unsent: list[HostUpdate] = []
        self._look: Future[Sightings] | None = None
        self._looked_at = -math.inf
        self._sightings: Sightings = None
        self._status_error = ""
        self._trouble: str | None = None
        self.is_being_removed = False

    def step(self, master: Master, pool: PoolRow) -> bool:
        """Tells whether the master was told something, so that another step should follow soon."""
        self.is_being_removed = pool.state == "removing"
        # The pool's row is older than what has finished since, so that waits for the next step.
        if self._collect_finished():
            self._send(master, pool, [])
            return True
        self._look_at_provider(pool)
        now = self._clock()
        resting = (name for name, (_, due, _) in self._stuck.items() if due > now)
        busy = {*self._starting, *self._stopping, *resting}
        decision = policy.decide(pool, self._sightings, busy)
        self._send(master, pool, decision.updates)
        for name in decision.stop:
            self._stopping[name] = self._threads.submit(self.provider.stop, name)
        if decision.start:
            self._start(master, pool, decision.start)
        return bool(decision.updates)

    def _start(self, master: Master, pool: PoolRow, count: int) -> None:
        for token in master.call(START_HOSTS, StartHosts(pool=pool.settings.name, count=count)):
            # A name may be used again, and what was seen of its last bearer no longer holds.
            self._forget_sighting(token.host)
            ticket = self._ticket(pool, token)
            self._starting[token.host] = self._threads.submit(self.provider.start, ticket)

    def _ticket(self, pool: PoolRow, token: HostToken) -> Ticket:
        settings = pool.settings
        return Ticket(
            host=token.host,
            token=token.token,
            addresses=self.provider.setup.addresses,
            port=self.provider.cell.master_port,
            provider=settings.provider,
            slots=settings.slots,
            memory=settings.memory,
            lifetime=settings.lifetime,
            leave_idle_after=min(settings.leave_after, max(settings.idle, LEAST_PATIENCE_SECONDS)),
            leave_after=settings.leave_after,
        )

    def _collect_finished(self) -> bool:
        for name, error in _finished(self._starting):
            news = ("failed", f"could not be started: {error}") if error else ("started", "")
            self._unsent.append(HostUpdate(name, *news))  # type: ignore[arg-type]
        for name, error in _finished(self._stopping):
            self._forget_sighting(name)
            tries = self._stuck.pop(name, (0,))[0] + 1
            if error:
                due = self._clock() + policy.backoff(tries)
                self._stuck[name] = tries, due, f"cannot stop {name}: {error}"
            else:
                self._unsent.append(HostUpdate(name, "gone"))
        return bool(self._unsent)

    def _forget_sighting(self, name: str) -> None:
        self._look = None
        if self._sightings and name in self._sightings:
            self._sightings = {host: each for host, each in self._sightings.items() if host != name}

    def _send(self, master: Master, pool: PoolRow, decided: list[HostUpdate]) -> None:
        """What has happened is kept until the master has it. What was decided is decided anew."""
        trouble = next((why for _, _, why in self._stuck.values()), self._status_error)[:MAX_TEXT]
        updates = [each._replace(text=each.text[:MAX_TEXT]) for each in self._unsent or decided]
        if updates or trouble != self._trouble or (trouble and trouble != pool.error):
            batch, troubles = tuple(updates[:MAX_AT_ONCE]), ((pool.settings.name, trouble),)
            master.call(UPDATE_HOSTS, UpdateHosts(updates=batch, troubles=troubles))
            del self._unsent[:MAX_AT_ONCE]
            self._trouble = trouble
            for each in batch:
                log.info("%s: %s %s", each.host, each.verb, each.text)

    def _look_at_provider(self, pool: PoolRow) -> None:
        if self._look and self._look.done():
            self._status_error = _error_of(self._look)
            self._sightings = None if self._status_error else self._look.result()
            self._look = None
        # The longer a host has been in doubt, the less another second matters.
        in_doubt = (h.away or h.age for h in pool.hosts if h.away or h.phase == "started")
        interval = max(EAGER_SECONDS, min([CALM_SECONDS, *(age / 10 for age in in_doubt)]))
        if not self._look and self._clock() >= self._looked_at + interval:
            started = [h.name for h in pool.hosts if h.phase in ("started", "joined")]
            expected = [name for name in started if name not in self._starting]
            self._looked_at, self._look = self._clock(), self._threads.submit(self._see, expected)

    def _see(self, expected: list[str]) -> Sightings:
        """Only a host that was started before the look began has ended if it is not seen."""
        if (found := self.provider.status()) is None:
            return None
        missing = (name for name in expected if name not in found)
        return found | {name: Sighting(True, self.provider.last_words(name)) for name in missing}


def _finished(work: dict[str, Future[None]]) -> list[tuple[str, str]]:
    """Takes them out. Each comes with its error, if it had one."""
    done = [name for name, future in work.items() if future.done()]
    return [(name, _error_of(work.pop(name))) for name in done]


def _error_of(future: Future[Any]) -> str:
    if (error := future.exception()) is None:
        return ""
    if not isinstance(error, Refusal | OSError):
        log.error("a provider has failed", exc_info=error)
    return str(error) or type(error).__name__
