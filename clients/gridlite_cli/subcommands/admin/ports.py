"""Chooses ports for daemons that are about to start."""

import random
import socket

from gridlite.errors import Refusal

# Below the ports that Linux gives to outgoing connections, which could take ours while we are down.
PORTS = range(20_000, 32_000)

_claims: list[socket.socket] = []


def claim(port: int) -> bool:
    """Tells whether it is free. If so, no command gets it again until this one has ended.

    A port looks free until its daemon listens. So the claim is an abstract Unix socket named after
    it, which like the port belongs to the network namespace, and which leaves nothing behind.
    """
    held = socket.socket(socket.AF_UNIX)
    try:
        held.bind(f"\0gridlite-port-{port}")
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(("", port))
    except OSError:
        held.close()
        return False
    _claims.append(held)
    return True


def claim_any() -> int:
    for port in random.sample(PORTS, 1000):
        if claim(port):
            return port
    raise Refusal(f"cannot find a free port from {PORTS[0]} to {PORTS[-1]}")
