"""Hosts joining the cluster."""

import hashlib
from collections.abc import Collection

from gridlite.errors import Denied, Refusal
from gridlite.gdi.messages.admin import Enrol, NewToken
from gridlite.gdi.messages.config import Edit
from gridlite.gdi.messages.execd import Load
from gridlite.model import patterns
from gridlite.model.config.words import quoted
from gridlite.model.devices import GPU
from gridlite.model.hostnames import check_host_name
from gridlite.model.runs import Address
from gridlite_master.core.config.defaults import GPU_COMPLEX
from gridlite_master.core.config.edits import apply, with_host
from gridlite_master.core.config.missing_gpus import missing_gpus
from gridlite_master.core.events.host_events import send_settings
from gridlite_master.core.requests import pool_hosts
from gridlite_master.core.requests.configure import change_configuration
from gridlite_master.core.state.cluster import Cluster, Token
from gridlite_master.core.state.effects import LogEntry
from gridlite_master.core.state.hosts import Host

# A token for a group counts once for each of its hosts.
MAX_TOKENS = 30_000
# Each is compared with every host.
MAX_PATTERNS = 100
# The `host` of a token for a group. Each of its hosts has a further entry, under DIGEST/HOST.
_GROUP = "@"


def add_token(
    cluster: Cluster, request: NewToken, secret: str, heads: Collection[str] = ()
) -> None:
    """`heads` are the masters' hosts, whose names a token for a group never covers."""
    if request.host:
        check_host_name(request.host)
    names = _hosts_to_join(cluster, request, heads) if request.hosts else []
    if len(cluster.tokens) + len(names) >= MAX_TOKENS:
        raise Refusal(
            f"there would be valid tokens for over {MAX_TOKENS} hosts",
            "one token serves many hosts: use it again, or wait until some have expired",
        )
    digest, expires_at = _digest(secret), cluster.now + request.seconds
    cluster.tokens[digest] = Token(expires_at, _GROUP if names else request.host)
    for name in names:
        cluster.tokens[f"{digest}/{name.lower()}"] = Token(expires_at, name)


def _hosts_to_join(cluster: Cluster, request: NewToken, heads: Collection[str]) -> list[str]:
    config = cluster.config
    known = {*config.exec_hosts, *config.submit_hosts, *config.admin_hosts}
    known = known.union(*config.host_groups.values())
    wide = {each for each in request.hosts if each.startswith("@") or patterns.is_pattern(each)}
    if len(wide) > MAX_PATTERNS:
        raise Refusal(f"a token takes at most {MAX_PATTERNS} groups and patterns")
    names = {spelling(cluster, name) for name in request.hosts if name not in wide}
    for pattern in wide:
        if not (found := {h for h in known if cluster.queue_index.names_host(pattern, h)}):
            raise Refusal(
                f"no host is in {quoted(pattern)}", "see `qconf -shgrpl` and `qconf -sel`"
            )
        names |= found
    names -= {spelling(cluster, head) for head in heads}
    if not (names := names if request.rejoin else names - cluster.members.keys()):
        raise Refusal(
            "each of those hosts has joined already, or runs a master",
            "--rejoin lets hosts join again; a master's host needs `gridlite token --host NAME`",
        )
    return sorted(names)


def check_token(cluster: Cluster, request: Enrol) -> None:
    """A host's name carries rights, so a token for any host cannot take a name that has some."""
    if (name := spelling(cluster, request.host)) in cluster.pool_hosts:
        pool_hosts.check_token(cluster, name, request.secret)
        return
    token = cluster.tokens.get(digest := _digest(request.secret))
    if token is None or token.expires_at < cluster.now:
        raise Denied(
            "the token is wrong, or has expired", "make a new one on the head: `gridlite token`"
        )
    cure = f"make a token for it on the head: `gridlite token --host {name}`"
    if token.host == _GROUP:
        if f"{digest}/{name.lower()}" not in cluster.tokens:
            why = "has joined already" if name in cluster.members else "is not one of them"
            raise Denied(f'the token is for a group of hosts, and "{name}" {why}', cure)
    elif token.host:
        if spelling(cluster, token.host).lower() != name.lower():
            raise Denied(f'the token is for host "{token.host}", and this is "{request.host}"')
    elif name in cluster.members or name in cluster.config.admin_hosts:
        raise Denied(
            f'host "{name}" has joined before, or is an admin host',
            f"{cure}, or for many: `gridlite token --hosts @GROUP`",
        )


def is_configured(cluster: Cluster, request: Enrol) -> bool:
    """Whether an admin has said where the host runs jobs. Of a login node, that is nowhere."""
    name, config = spelling(cluster, request.host), cluster.config
    return name in config.exec_hosts or (request.slots_are_default and name in config.submit_hosts)


def enrol(cluster: Cluster, request: Enrol, membership: str) -> None:
    """Any certificate that the host had before stops working."""
    name = spelling(cluster, request.host)
    if name in cluster.pool_hosts:
        pool_hosts.enrol(cluster, name, request, membership)
        return
    slots = None if is_configured(cluster, request) else request.slots
    change_configuration(cluster, with_host(cluster.objects, name, slots))
    cluster.members[name] = membership
    # Many hosts know a group's token, and none of them may take this one's place.
    entry = f"/{name.lower()}"
    for key in [key for key in cluster.tokens if key.endswith(entry)]:
        del cluster.tokens[key]


def add_standby(cluster: Cluster, host: str, address: Address) -> None:
    cluster.standbys[host] = address
    for each in cluster.hosts.values():
        send_settings(cluster, each)


def review_gpus(cluster: Cluster, host: Host, before: Load | None) -> None:
    """Call after a report of the host's. `before` is the one that it replaced."""
    configured = cluster.config.exec_hosts.get(host.name)
    if not (configured and configured.cuda_ids and host.report):
        return
    missing = missing_gpus(configured, host.report.working_gpus)
    if missing != missing_gpus(configured, before.working_gpus if before else None):
        change_configuration(cluster, cluster.objects)
        names = ", ".join(f"{name} {id}" for name, id in missing)
        text = f"no longer finds {names}, so that is not granted" if names else "has all its GPUs"
        text = f"host {host.name} {text}"
        entry = LogEntry("host", host.name, text, bool(names), text * bool(names))
        cluster.effects.log.append(entry)


def adopt_gpus(cluster: Cluster, host: str, ids: tuple[str, ...], is_private: bool = False) -> None:
    """Makes the GPUs that a host has found its resource `gpu`, unless it has one.

    In a private cluster they replace it, as its owner may have been given others since.
    """
    configured, definition = (
        cluster.config.exec_hosts.get(host),
        cluster.config.complex_names.get(GPU),
    )
    if not (ids and configured) or ids == tuple(configured.cuda_ids.get(GPU, ())):
        return
    if GPU in configured.values and not is_private:
        return
    if definition is None or (definition.name, definition.type) == (GPU, "RSMAP"):
        objects = cluster.objects | {"complex": {GPU: GPU_COMPLEX} | cluster.objects["complex"]}
        value = {"complex_values": f"{GPU}={len(ids)}({' '.join(ids)})"}
        edit = Edit(verb="aattr", kind="exechost", names=[host], attributes=value)
        if GPU in configured.values:
            edit.verb = "mattr"
        change_configuration(cluster, apply(objects, edit, host).objects)


def spelling(cluster: Cluster, host: str) -> str:
    check_host_name(host)
    return cluster.config.host_index.resolve(host) or host


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="surrogateescape")).hexdigest()
