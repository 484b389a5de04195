"""Hosts joining the cluster."""

import hashlib
from collections.abc import Callable

from gridlite.errors import Refusal
from gridlite.gdi.requests import Enrol, NewToken
from gridlite.model.config.edits import with_host
from gridlite.model.hostnames import check_host_name
from gridlite_master.state.cluster import Cluster, Token
from gridlite_master.transitions.configure import change_configuration

MAX_TOKENS = 10_000

# From a host's name and public key: its certificate, and that certificate's serial number.
Certify = Callable[[str, bytes], tuple[bytes, str]]


def add_token(cluster: Cluster, request: NewToken, secret: str) -> None:
    if request.host:
        check_host_name(request.host)
    if len(cluster.tokens) >= MAX_TOKENS:
        raise Refusal(f"{MAX_TOKENS} tokens are valid already", "one token serves many hosts")
    cluster.tokens[_digest(secret)] = Token(cluster.now + request.seconds, request.host)
    cluster.save("token", _digest(secret))


def check_token(cluster: Cluster, request: Enrol) -> None:
    """A host's name carries rights, so a token for any host cannot take a name that has some."""
    token = cluster.tokens.get(_digest(request.secret))
    if token is None or token.expires_at < cluster.now:
        raise Refusal(
            "the token is wrong, or has expired", "make a new one on the head: `gridlite token`"
        )
    name = _spelling(cluster, request.host)
    if token.host and _spelling(cluster, token.host).lower() != name.lower():
        raise Refusal(f'the token is for host "{token.host}", and this is "{request.host}"')
    if not token.host and (name in cluster.members or name in cluster.site.admin_hosts):
        raise Refusal(
            f'host "{name}" has joined before, or is an admin host',
            f"make a token for it alone on the head: `gridlite token --host {name}`",
        )


def enrol(cluster: Cluster, request: Enrol, certify: Certify) -> bytes:
    """Returns the host's certificate. Any that it had before stops working."""
    name = _spelling(cluster, request.host)
    certificate, serial = certify(name, request.public_key)
    change_configuration(cluster, with_host(cluster.objects, name, request.slots))
    cluster.members[name] = serial
    cluster.save("member", name)
    return certificate


def _spelling(cluster: Cluster, host: str) -> str:
    check_host_name(host)
    return cluster.site.host_index.resolve(host) or host


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="surrogateescape")).hexdigest()
