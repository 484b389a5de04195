"""Lets `gridlite web login` find the server that the same user has started on this machine."""

import contextlib
import os
import zlib
from collections.abc import Iterator

from gridlite.cell import Cell, private_root


def link(url: str, secret: str) -> str:
    """A browser sends no fragment, so no proxy's log and no chat's preview gets the secret."""
    return f"{url}/#login={secret}"


def label(cell: Cell, url: str) -> str:
    """For the logins that end with this server."""
    return f"gridlite web on {cell.host}:{url.rpartition(':')[2]}"


def _path(cell: Cell) -> str:
    directory = cell.host_dir if cell.private else private_root()
    return f"{directory}/web.{zlib.crc32(os.fsencode(cell.common)):08x}"


@contextlib.contextmanager
def announced(cell: Cell, url: str) -> Iterator[None]:
    """The note is locked while its server lives, so a stale one sends no link to a stranger."""
    with contextlib.ExitStack() as held:
        # Without it, as in a home that is full or with a second server, `login` prints no address.
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(_path(cell)), 0o700, exist_ok=True)
            note = os.open(_path(cell), os.O_RDWR | os.O_CREAT, 0o600)
            held.callback(os.close, note)
            os.lockf(note, os.F_TLOCK, 0)
            os.write(note, url.ljust(80).encode())
        yield


def own_server(cell: Cell) -> str:
    """Its address, or "" if there is none."""
    with contextlib.suppress(OSError), open(_path(cell)) as note:
        try:
            os.lockf(note.fileno(), os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return note.read().strip()
    return ""
