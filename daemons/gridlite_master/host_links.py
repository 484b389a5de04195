"""The master's TCP port, which serves execds, hosts that are joining, and pings."""

import asyncio
import ipaddress
import socket

from gridlite.errors import Denied, ProtocolError
from gridlite.gdi import preamble
from gridlite.gdi.codec import parse
from gridlite.gdi.frames import SMALL_FRAME, Frame, encode
from gridlite.gdi.messages.admin import ENROL, DaemonReport
from gridlite.gdi.messages.execd import RENEW, RENEWAL_DUE, WELCOME, Hello, Load, Relayed
from gridlite.gdi.server import tls
from gridlite.gdi.server.connection import Connection, in_background
from gridlite.gdi.server.handshakes import PendingHandshakes
from gridlite.gdi.server.listener import Listener, listen_tcp
from gridlite.gdi.server.ping import answer_ping
from gridlite.model.jobs import Caller
from gridlite.model.runs import Report, RunKey, UsageSample
from gridlite.text import some_of
from gridlite_master.core.events.host_events import on_hello, on_host_lost, on_load
from gridlite_master.core.events.run_reports import on_report, on_usage_sample
from gridlite_master.core.requests.membership import adopt_gpus, check_token, review_gpus
from gridlite_master.core.requests.pool_hosts import on_first_hello
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.effects import LogEntry
from gridlite_master.core.state.hosts import Host
from gridlite_master.handlers.membership import certify_host, enrol_host
from gridlite_master.handlers.routes import handle
from gridlite_master.runtime.master import Master

MAX_HANDSHAKES = 1024
MAX_HOSTS = 100_000
# Users' requests that one execd may have open. Only a faulty execd has this many.
MAX_RELAYED = 8192


class Port:
    def __init__(self, master: Master) -> None:
        self._master = master
        self._handshake_pacing = asyncio.Lock()
        self._hosts = master.bounds.of_descriptors("host connections", 1 / 2, MAX_HOSTS)
        handshakes = PendingHandshakes(
            master.bounds.of_descriptors("handshakes", 1 / 8, MAX_HANDSHAKES), self._admit
        )
        listening = listen_tcp("127.0.0.1" if master.cell.is_loopback_only else "", master.port)
        self._listener = Listener(listening, handshakes.enter, handshakes.make_room)

    def close(self) -> None:
        self._listener.close()

    async def _admit(self, connection: socket.socket, purpose: bytes, _: RunKey) -> None:
        master = self._master
        # A handshake takes milliseconds, so a thousand hosts at once would stall the loop.
        async with self._handshake_pacing:
            await asyncio.sleep(0.001)
        if purpose == preamble.AUTHORITY:
            connection.send(preamble.GO_ON + encode("ok", master.authority.certificate))
        elif purpose == preamble.PING:
            await answer_ping(connection, master.server_tls, self._report)
        elif purpose == preamble.JOIN:
            link = await tls.accept(connection, master.joining_tls, lambda: _JoiningHost(master))
            await link.wait_closed()
        elif purpose == preamble.HOST and self._hosts.has_room():
            host = await tls.accept(connection, master.server_tls, lambda: _HostLink(master))
            self._hosts.add()
            in_background(host.keep_alive()).add_done_callback(lambda _: self._hosts.remove())
        elif purpose == preamble.HOST:
            self._hosts.refuse()

    def _report(self, asker: tls.Identity) -> DaemonReport:
        if asker.role != "master":
            _check_member(self._master, asker)
        report = self._master.bounds.report("qmaster")
        report.epoch = self._master.cluster.epoch
        return report


def _check_member(master: Master, peer: tls.Identity) -> None:
    if peer.role != "host" or master.cluster.members.get(peer.name) != peer.membership:
        raise Denied(f'host "{peer.name}" is no longer a member of the cluster', "join it again")


def _arrival(cluster: Cluster, host: Host) -> LogEntry:
    text = f"host {host.name} has connected"
    if host.session and not host.is_up:
        text += f", after {cluster.uptime - host.down_since:.0f} s away"
    return LogEntry("host", host.name, text)


def _departure(host: Host) -> LogEntry:
    text = f"host {host.name} has gone"
    if jobs := sorted({key.job for key in host.runs}):
        text += f", with these jobs running there: {some_of(jobs, 20)}"
    return LogEntry("host", host.name, text, is_warning=True)


class _JoiningHost(Connection):
    def __init__(self, master: Master) -> None:
        super().__init__(SMALL_FRAME)
        self._master = master
        self._asked = False

    def on_frame(self, frame: Frame) -> None:
        if self._asked or frame.kind != ENROL.name:
            raise ProtocolError("a host that is joining may only enrol, once")
        self._asked = True
        request = parse(ENROL.request, frame.body)
        with self._master.engine.transaction() as cluster:
            check_token(cluster, request)
        self.serve(frame, lambda: enrol_host(self._master, request))


class _HostLink(Connection):
    """An execd's connection. The host's name comes from its certificate, never from a message."""

    def __init__(self, master: Master) -> None:
        super().__init__()
        self.epoch = master.cluster.epoch
        self._master = master
        self._identity: tls.Identity | None = None
        self._has_greeted = False

    def on_frame(self, frame: Frame) -> None:
        peer = self._identity = self._identity or tls.identity(self.transport)
        # For every message, so that a host is locked out the moment it is removed.
        _check_member(self._master, peer)
        if frame.kind == "relay" and self._has_greeted:
            self._relay(peer.name, frame)
        else:
            with self._master.engine.transaction() as cluster:
                self._on_own_frame(cluster, peer, frame)

    def _on_own_frame(self, cluster: Cluster, peer: tls.Identity, frame: Frame) -> None:
        name = peer.name
        host = cluster.host(name)
        last_report = host.report
        if frame.kind == "hello" and not self._has_greeted:
            hello = parse(Hello, frame.body)
            self._has_greeted = True
            if earlier := self._master.links.get(name):
                earlier.transport.abort()
            self._master.links[name] = self
            self._master.event_log.write(_arrival(cluster, host))
            adopt_gpus(cluster, name, hello.gpus, self._master.cell.private)
            if name in cluster.pool_hosts and not host.address:
                on_first_hello(cluster, name, hello)
            on_hello(cluster, host, hello, self._address())
            review_gpus(cluster, host, last_report)
        elif self._master.links.get(name) is not self:
            raise ProtocolError("a host's first message is hello")
        elif frame.kind == "report":
            on_report(cluster, host, parse(Report, frame.body))
        elif frame.kind == "progress":
            on_usage_sample(host, parse(UsageSample, frame.body))
        elif frame.kind == "load":
            on_load(cluster, host, parse(Load, frame.body))
            review_gpus(cluster, host, last_report)
        elif frame.kind == WELCOME.name:
            self.reply(frame, WELCOME, None)
        elif frame.kind == RENEWAL_DUE.name:
            # By the master's clock, as it is the master that checks the certificate.
            left, whole = peer.expires_at - cluster.now, cluster.config.settings.certificate_time
            self.reply(frame, RENEWAL_DUE, not whole / 2 < left < whole * 2)
        elif frame.kind == RENEW.name:
            key = parse(RENEW.request, frame.body).public_key
            self.reply(frame, RENEW, certify_host(self._master, name, peer.membership, key))
            expires_at = cluster.now + cluster.config.settings.certificate_time
            self._identity = peer._replace(expires_at=expires_at)
        else:
            super().on_frame(frame)

    def on_close(self) -> None:
        if self._identity and self._master.links.get(name := self._identity.name) is self:
            del self._master.links[name]
            with self._master.engine.transaction() as cluster:
                # A pool's host counts as gone from the moment that it is told to stop.
                if (host := cluster.hosts.get(name)) and host.is_up:
                    self._master.event_log.write(_departure(host))
                    on_host_lost(cluster, host)

    def _relay(self, host: str, frame: Frame) -> None:
        if len(self.serving) >= MAX_RELAYED:
            raise ProtocolError(f"more than {MAX_RELAYED} requests at once")
        relayed = parse(Relayed, frame.body)
        claimed = relayed.caller
        caller = Caller(claimed.user, claimed.uid, claimed.group, claimed.gid, claimed.groups, host)
        request = Frame(frame.epoch, relayed.id, relayed.kind, relayed.body)
        self.serve(frame, lambda: handle(self._master, caller, request))

    def _address(self) -> str:
        """Where others reach the host. Loopback would mean their own machine to them."""
        address = ipaddress.ip_address(self.transport.get_extra_info("peername")[0])
        address = getattr(address, "ipv4_mapped", None) or address
        cell = self._master.cell
        if address.is_loopback and not cell.is_loopback_only:
            as_standby = self._master.cluster.standbys.get(cell.host)
            return as_standby.host if as_standby else cell.master_host
        return str(address)
