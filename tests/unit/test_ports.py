"""Daemons that start together get different ports."""

import socket
import subprocess
import sys

import pytest

from gridlite_cli.subcommands.admin import ports

# Its ports are not those of the clusters that other tests run meanwhile.
CLAIMER = """
from gridlite_cli.subcommands.admin import ports
ports.PORTS = range(18_000, 19_000)
print(*(ports.claim_any() for _ in range(500)), flush=True)
input()
"""


def test_a_claimed_port_is_given_to_nobody_else_but_its_daemon_can_listen():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLAIMER], **pipes) as claimer:
        claimed = [int(word) for word in claimer.stdout.readline().split()]
        assert len(set(claimed)) == 500
        assert not any(map(ports.claim, claimed))
        socket.create_server(("127.0.0.1", claimed[0])).close()
        claimer.communicate("\n")
    assert any(map(ports.claim, claimed))


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.2"])
def test_a_port_that_is_in_use_at_any_address_is_not_free(address):
    with socket.create_server((address, 0)) as listening:
        assert not ports.claim(listening.getsockname()[1])
