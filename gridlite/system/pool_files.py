"""What `gridlite scale` passes to the scaler, and what the scaler passes to each new host."""

import contextlib
import json
import os
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Any, NamedTuple

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.system.disk import write_atomically


class ProviderSetup(NamedTuple):
    """How a pool's hosts are started. It may hold secrets, so only its owner can read it."""

    # Those of the pool's provider.
    options: dict[str, Any]
    # That of `gridlite scale add`, with the user's PATH and a cloud's credentials.
    environment: dict[str, str]
    # Where hosts may find the master, in the order in which they try.
    addresses: list[str]

    def write(self, cell: Cell, pool: str) -> None:
        os.makedirs(cell.scaler_dir, 0o700, exist_ok=True)
        write_atomically(_path(cell, pool), json.dumps(self._asdict()).encode(), 0o600, sync=True)

    @classmethod
    def read(cls, cell: Cell, pool: str) -> "ProviderSetup":
        try:
            with open(_path(cell, pool), "rb") as file:
                return cls(**json.load(file))
        except (OSError, ValueError, TypeError) as error:
            cure = "`gridlite scale add` with the same options writes it again"
            raise Refusal(f"cannot read how to start its hosts: {error}; {cure}") from None


def _path(cell: Cell, pool: str) -> str:
    return f"{cell.scaler_dir}/{pool}.pool"


def remove_setup(cell: Cell, pool: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(_path(cell, pool))


def pools_set_up(cell: Cell) -> list[str]:
    with contextlib.suppress(OSError):
        return [name[:-5] for name in os.listdir(cell.scaler_dir) if name.endswith(".pool")]
    return []


class Ticket(NamedTuple):
    """All that a new host needs in order to join. Later releases may add keys."""

    host: str
    token: str
    addresses: list[str]
    port: int
    provider: str
    slots: int
    memory: int
    # Seconds: its life, or 0; and how long it goes without a master, when idle and when not.
    lifetime: float
    leave_idle_after: float
    leave_after: float

    def encode(self) -> str:
        """One word, which is safe in a shell script and in YAML."""
        return urlsafe_b64encode(json.dumps(self._asdict()).encode()).decode()

    @classmethod
    def decode(cls, text: bytes) -> "Ticket":
        try:
            fields = json.loads(urlsafe_b64decode(text.strip()))
            return cls(**{name: fields[name] for name in cls._fields})
        except (ValueError, KeyError, TypeError):
            hint = "pass on, unchanged, what the pool's START command gets on its stdin"
            raise Refusal("that is not a host's ticket", hint) from None
