"""Keeps a few workers for each user who is active, and hands them requests."""

import asyncio
import json
import socket
import subprocess
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Concatenate, ParamSpec

from gridlite.errors import Busy, ConnectionLost, OutOfService, ProtocolError
from gridlite.gdi.frames import Decoder, Frame, encode, error_from, pack
from gridlite.system.launchers import command_to_run
from gridlite_api.session import Session
from gridlite_web.settings import Settings
from gridlite_web.users.worker import OPERATION_SECONDS

WORKERS_OF_A_USER = 4
MAX_WORKERS = 128
IDLE_SECONDS = 60
# A worker has the groups that its user had at its start.
LIFETIME_SECONDS = 600
START_SECONDS = 30
# Most requests are over sooner than another worker would have started.
PATIENCE_SECONDS = 0.2
# In place of a user: a worker with the server's own rights.
THE_SERVER = ""

Arguments = ParamSpec("Arguments")


def request_for(
    operation: Callable[Concatenate[Session, Arguments], object],
    only_reads: bool,
    /,
    *arguments: Arguments.args,
    **keywords: Arguments.kwargs,
) -> bytes:
    """A call of a function of `gridlite_web.operations`."""
    return encode("do", (operation.__module__, operation.__name__, only_reads, arguments, keywords))


class WorkerFault(Exception):
    """A bug in an operation. It has the worker's traceback."""


@dataclass(eq=False)
class _Worker:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    decoder: Decoder = field(default_factory=Decoder)
    started_at: float = field(default_factory=time.monotonic)
    idle_since: float = 0

    async def receive(self) -> Frame:
        while (frame := self.decoder.next_frame()) is None:
            if not (data := await self.reader.read(1 << 18)):
                raise ConnectionResetError
            self.decoder.buffer += data
        return frame


@dataclass
class _OfUser:
    idle: list[_Worker] = field(default_factory=list)
    # With those that are busy or starting.
    count: int = 0
    requests: int = 0
    freed: asyncio.Event = field(default_factory=asyncio.Event)


class Workers:
    def __init__(self, settings: Settings) -> None:
        """Starts the spawner, which keeps the rights that this process has now."""
        self._spawner, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        command = [*command_to_run("gridlite_web.users.spawner"), json.dumps(asdict(settings))]
        with theirs:
            self.process = subprocess.Popen(command, stdin=theirs.fileno(), cwd="/")
        self._spawner.setblocking(False)
        self._users: dict[str, _OfUser] = {}

    async def call(self, user: str, secret: str, request: bytes) -> bytes:
        """Returns the operation's result, as JSON."""
        own = self._users.setdefault(user, _OfUser())
        own.requests += 1
        try:
            reply = await self._ask(own, await self._take(own, user, secret), request)
        finally:
            own.requests -= 1
        if reply.kind == "error":
            raise error_from(reply.body)
        if reply.kind != "ok" or not isinstance(reply.body, bytes):
            raise WorkerFault(str(reply.body)[-4000:])
        return reply.body

    async def _ask(self, own: _OfUser, worker: _Worker, request: bytes) -> Frame:
        is_sound = False
        try:
            async with asyncio.timeout(OPERATION_SECONDS + 5):
                worker.writer.write(request)
                reply = await worker.receive()
            is_sound = True
            return reply
        except (ConnectionError, TimeoutError, ProtocolError):
            raise ConnectionLost(
                f"the request took over {OPERATION_SECONDS} s, or its process was killed",
                "it may have been done all the same",
            ) from None
        finally:
            if is_sound and time.monotonic() - worker.started_at < LIFETIME_SECONDS:
                worker.idle_since = time.monotonic()
                own.idle.append(worker)
                own.freed.set()
            else:
                self._end(own, worker)

    async def _take(self, own: _OfUser, user: str, secret: str) -> _Worker:
        may_start_at = time.monotonic() + PATIENCE_SECONDS
        while True:
            while own.idle:
                if not (worker := own.idle.pop()).reader.at_eof():
                    return worker
                self._end(own, worker)
            has_waited = time.monotonic() >= may_start_at
            if not own.count or (has_waited and own.count < WORKERS_OF_A_USER):
                return await self._start(own, user, secret)
            own.freed.clear()
            try:
                await asyncio.wait_for(own.freed.wait(), PATIENCE_SECONDS)
            except TimeoutError:
                continue

    async def _start(self, own: _OfUser, user: str, secret: str) -> _Worker:
        self._make_room()
        own.count += 1
        worker, is_ready = None, False
        try:
            ours, theirs = socket.socketpair()
            worker = _Worker(*await asyncio.open_unix_connection(sock=ours))
            with theirs:
                socket.send_fds(self._spawner, [pack([user, secret])], [theirs.fileno()])
            greeting = await asyncio.wait_for(worker.receive(), START_SECONDS)
            if not (is_ready := greeting.kind == "ready"):
                raise error_from(greeting.body)
            return worker
        except OSError:
            hint = "can that user read gridlite's installation, and start another process?"
            raise OutOfService(f"cannot start a process for {user}", hint) from None
        finally:
            if not is_ready:
                self._end(own, worker)

    def _make_room(self) -> None:
        if sum(own.count for own in self._users.values()) < MAX_WORKERS:
            return
        if not (resting := [own for own in self._users.values() if own.idle]):
            raise Busy(f"the server is at work for {MAX_WORKERS} requests already")
        own = min(resting, key=lambda each: each.idle[0].idle_since)
        self._end(own, own.idle.pop(0))

    def _end(self, own: _OfUser, worker: _Worker | None) -> None:
        if worker:
            worker.writer.transport.abort()
        own.count -= 1
        own.freed.set()

    def end_idle(self) -> None:
        for user, own in list(self._users.items()):
            while own.idle and time.monotonic() - own.idle[0].idle_since > IDLE_SECONDS:
                self._end(own, own.idle.pop(0))
            if not (own.count or own.requests):
                del self._users[user]
