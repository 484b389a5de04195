"""A site's own two commands. Each gets the host's name, and START gets its ticket on stdin."""

import re

from gridlite.errors import Refusal
from gridlite.system.pool_files import Ticket
from gridlite_autoscale.providers import programs
from gridlite_autoscale.providers.base import Provider

COMMAND_SECONDS = 900


class Commands(Provider):
    def start(self, ticket: Ticket) -> None:
        text = ticket.encode()
        try:
            self._run("start", ticket.host, f"{text}\n")
        except Refusal as refusal:
            # Every user can read a pool's error, and `set -x` prints everything.
            raise Refusal(_without_parts_of(text, refusal.message)) from None

    def stop(self, host: str) -> None:
        self._run("stop", host, "")

    def _run(self, verb: str, host: str, text: str) -> None:
        pool = self.pool
        shape = {"POOL": pool.name, "SLOTS": pool.slots, "MEMORY": pool.memory, "GPUS": pool.gpus}
        variables = {f"GRIDLITE_{name}": str(value) for name, value in shape.items()}
        words, environment = [*self.setup.options[verb], host], self.setup.environment | variables
        with programs.locked(self.cell.scaler_dir, host, COMMAND_SECONDS) as lock:
            programs.run(words, environment, COMMAND_SECONDS, text, lock)


def _without_parts_of(ticket: str, message: str) -> str:
    return re.sub(r"[\w-]{20,}=*", lambda word: "TICKET" if word[0] in ticket else word[0], message)
