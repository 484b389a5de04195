"""How a new host reaches the master, and how a private cluster lets it."""

import ipaddress
import socket

import psutil

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.gdi import preamble
from gridlite.gdi.client import Channel
from gridlite.gdi.messages.admin import ENROL, Enrol, Enrolled
from gridlite.system import daemon
from gridlite_cli.common.output import advise
from gridlite_cli.subcommands.admin import daemons, layout, machine, ports

JOIN_SECONDS = 30
MAX_ADDRESSES = 8


def open_to_network(head: Cell) -> Cell:
    """Restarts a private cluster's daemons, which listen only on loopback until they need more."""
    if not head.is_loopback_only:
        return head
    machine.check(head.root)
    if daemon.running_pid(head, "master") is None:
        raise Refusal("your cluster is not running", "start it with `gridlite up`")
    daemons.stop(layout.local_hosts(head), "execd")
    daemons.stop([head], "master")
    layout.write_bootstrap(head.root, head.settings | {"networked": "true"})
    head = Cell(head.root, head.master_host)
    daemons.await_started(daemons.start(head, "master"))
    hosts = layout.local_hosts(head)
    for cell in hosts:
        cell.execd_port = layout.saved_port(cell)
    daemons.await_started([each for cell in hosts for each in daemons.start(cell, "execd")])
    advise(f"your cluster now takes hosts from the network, on port {head.master_port}")
    return head


def own_addresses(head: Cell) -> list[str]:
    """The head's name may not resolve in a cloud or a pod, so its addresses follow."""
    found = [
        each.address
        for addresses in psutil.net_if_addrs().values()
        for each in addresses
        if each.family in (socket.AF_INET, socket.AF_INET6)
        if not ((ip := ipaddress.ip_address(each.address)).is_loopback or ip.is_link_local)
    ]
    return [head.master_host, *sorted(found, key=lambda each: ":" in each)][:MAX_ADDRESSES]


def settings_of_only_host(enrolment: Enrolled, root: str, host: str) -> dict[str, str]:
    """For a copy of the cell that serves one host, which may share its machine with others."""
    own = {"only_host": host, "state_dir": f"{root}/hosts", "execd_port": str(ports.claim_any())}
    return enrolment.bootstrap | own


def authority_at(address: tuple[str, int], pin: str, seconds: float = JOIN_SECONDS) -> bytes:
    """The certificate of the cluster's CA, which must have the token's fingerprint, `pin`."""
    from gridlite.system.certificates import fingerprint

    with _greet(address, preamble.AUTHORITY, seconds) as connection:
        authority = Channel(connection).receive().body
    if not isinstance(authority, bytes) or fingerprint(authority) != pin:
        raise Refusal(
            f"the token is not for the cluster at {address[0]}: its CA is another",
            "check the token and the head's name",
        )
    return authority


def enrol(address: tuple[str, int], pin: str, request: Enrol) -> Enrolled:
    """Sends the token's secret only to the master of the cluster that made it."""
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    try:
        context.load_verify_locations(cadata=authority_at(address, pin).decode("ascii"))
        with context.wrap_socket(_greet(address, preamble.JOIN, JOIN_SECONDS)) as secure:
            names = (secure.getpeercert() or {}).get("subjectAltName", ())
            if not any(str(name[1]).startswith("gridlite:master:") for name in names):
                raise Refusal(f"{address[0]} is a host of the cluster, but not its master")
            return ENROL.read_reply(Channel(secure, send_flags=0).request(ENROL.name, request))
    except OSError as error:
        raise Refusal(
            f"cannot reach the master at {address[0]}:{address[1]}: {error.strerror or error}",
            "check the name and the firewall, and `gridlite status` on the head",
        ) from None


def _greet(address: tuple[str, int], purpose: bytes, seconds: float) -> socket.socket:
    connection = socket.create_connection(address, seconds)
    connection.sendall(preamble.make(purpose), socket.MSG_NOSIGNAL)
    if connection.recv(1) != preamble.GO_ON:
        connection.close()
        raise ConnectionRefusedError(0, "what answers there is not a gridlite master")
    return connection
