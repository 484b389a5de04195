"""Starts and stops execd."""

import asyncio
import gc
import logging
import os
import socket

import uvloop

from gridlite.cell import Cell
from gridlite.gdi import preamble
from gridlite.gdi.codec import parse, prepare
from gridlite.gdi.frames import Frame
from gridlite.gdi.messages.admin import Ping
from gridlite.gdi.messages.execd import Acknowledge, Examine, Hello, Load, Settings
from gridlite.gdi.server.connection import in_background
from gridlite.gdi.server.handshakes import PendingHandshakes
from gridlite.gdi.server.limits import Limits
from gridlite.gdi.server.listener import Listener, listen_tcp
from gridlite.gdi.server.local_clients import LocalClientServer
from gridlite.gdi.server.ping import answer_ping, ping
from gridlite.model.jobs import Caller
from gridlite.model.runs import DesiredState, Report, RunKey, RunSpec
from gridlite.system import daemon
from gridlite_execd.keys import HostKeys
from gridlite_execd.master_link import MasterLink
from gridlite_execd.runs import Runs

log = logging.getLogger(__name__)

MAX_HANDSHAKES = 1024
SWEEP_SECONDS = 3


def main() -> None:
    daemon.run("execd", _run)


def _run(cell: Cell) -> None:
    prepare(
        *(RunKey, RunSpec, DesiredState, Report, Acknowledge),
        *(Hello, Load, Settings, Examine, Caller, Ping),
    )
    uvloop.run(Execd(cell).serve())


class Execd:
    def __init__(self, cell: Cell) -> None:
        daemon.use_all_descriptors()
        self._cell = cell
        self._limits = Limits()
        self._keys = HostKeys(cell)

    async def serve(self) -> None:
        cell, stopping = self._cell, daemon.stop_event()
        os.makedirs(cell.runs_dir, exist_ok=True)
        handshakes = PendingHandshakes(
            self._limits.of_descriptors("handshakes", 1 / 4, MAX_HANDSHAKES), self._admit
        )
        listening = listen_tcp("127.0.0.1" if cell.is_loopback_only else "", cell.execd_port)
        self._runs = Runs(cell, self._limits)
        self._master = MasterLink(cell, self._keys, self._runs, stopping.set)
        Listener(listening, handshakes.enter, handshakes.make_room)
        LocalClientServer(
            cell.sockets_dir, cell.client_socket("execd"), cell.host, self._limits, self._ask
        )
        self._runs.shepherd.connect()
        in_background(self._master.stay_connected())
        await self._master.tried.wait()
        log.info("started on port %d", cell.execd_port)
        daemon.announce_ready()
        gc.freeze()
        in_background(self._sweep_forever())

        await stopping.wait()
        self._master.load.stop()
        log.info("stopped")
        # Not waiting for threads, which a directory server or DNS may be holding up.
        os._exit(0)

    async def _sweep_forever(self) -> None:
        while True:
            self._runs.sweep()
            await asyncio.sleep(SWEEP_SECONDS)

    async def _ask(self, caller: Caller, frame: Frame) -> object:
        if frame.kind == "ping":  # answered here, as it is wanted most when the master is down
            return await ping(
                parse(Ping, frame.body), self._keys.client_tls, self._cell.is_loopback_only
            )
        return await self._master.relay(caller, frame)

    async def _admit(self, connection: socket.socket, purpose: bytes, run: RunKey) -> None:
        if purpose == preamble.PING:
            await answer_ping(
                connection, self._keys.server_tls, lambda _: self._limits.report("execd")
            )
        elif not (purpose == preamble.RUN and self._runs.hand_over(run, connection)):
            connection.send(preamble.NOT_HERE)
