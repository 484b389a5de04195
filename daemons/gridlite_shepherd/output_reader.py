"""Reads part of a job's output for `gridlite logs`, in a process of its own, as the job's owner."""

import contextlib
import mmap
import os
import re
import signal
import socket
import stat
import sys
from collections.abc import Iterator

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.gdi.client import Channel
from gridlite.gdi.codec import parse
from gridlite.gdi.frames import error_body
from gridlite.gdi.messages.execd import ReadOutput
from gridlite.gdi.messages.job_details import FilePart, Stream
from gridlite.model.runs import RunKey
from gridlite.system.run_dir import RunDirectory
from gridlite_shepherd.helpers.one_log import header_start
from gridlite_shepherd.process.users import UnixUser, checked_owner, look_up
from gridlite_shepherd.setup.paths import Naming, users_in

PART_BYTES = 512 << 10
# So that a hung mount does not collect readers.
READ_SECONDS = 15
_REST_OF_HEADER = re.compile(rb"run ([0-9]+), ([0-9]+) bytes at ([0-9]+) <==\n")
_FLAGS = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY

# A descriptor, an offset and a size.
Extent = tuple[int, int, int]


def main(cell: Cell, connection: socket.socket) -> None:
    signal.alarm(READ_SECONDS)
    connection.setblocking(True)
    channel = Channel(connection)
    frame = channel.receive()
    try:
        channel.send("ok", _read(cell, parse(ReadOutput, frame.body)), frame.id)
    except Refusal as refusal:
        channel.send("error", error_body(refusal), frame.id)


def main_on_stdin() -> None:
    """For a master with no execd beside it. The arguments are the cell's root and this host."""
    main(Cell(*sys.argv[1:]), socket.socket(fileno=0))


def _read(cell: Cell, request: ReadOutput) -> FilePart:
    owner = checked_owner(look_up(request.owner), request.owner, request.min_uid, cell.host)
    users = {n: user for n in users_in([request.path, request.cwd]) if (user := look_up(n))}
    host, path = request.ran_on or cell.host, ""
    naming = Naming(request.key, request.name, request.is_array, host, owner, users)
    try:
        _become(owner)
        expanded = naming.expand(request.path)
        file = (
            naming.one_log(expanded) if request.one_log else naming.output(expanded, request.letter)
        )
        path, inside = file.choices(naming.directory(request.cwd))
        path = inside if not file.path or os.path.isdir(path) else path
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode):  # /dev/null, for one
            return FilePart(path=path, data=None, next=0)
        extents = [(os.open(path, _FLAGS), 0, found.st_size)]
        stream: Stream = "stderr" if request.letter == "e" else "stdout"
        if request.one_log:
            extents = _extents_of_task(cell, request.key, stream, extents[0][0])
        size = sum(size for *_, size in extents)
        offset = request.offset if request.offset >= 0 else max(0, size + request.offset)
        offset = 0 if offset > size else offset  # it has been cut short since
        data = _read_part(extents, offset)
    except FileNotFoundError:
        return FilePart(path=path, data=None, next=0)
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}") from None
    part = FilePart(path=path, data=data, next=offset + len(data))
    if request.one_log:
        part.blocks_of = stream
    return part


def _read_part(extents: list[Extent], offset: int) -> bytes:
    data = b""
    for descriptor, start, size in extents:
        if offset < size:
            data += os.pread(descriptor, min(size - offset, PART_BYTES - len(data)), start + offset)
        offset = max(0, offset - size)
    return data


def _extents_of_task(cell: Cell, key: RunKey, stream: str, log: int) -> list[Extent]:
    """Its blocks in the one log, and then what its present run has written."""
    unlogged = None
    # First, so that a run which ends meanwhile is found in one place or the other.
    with contextlib.suppress(FileNotFoundError):
        unlogged = os.open(f"{RunDirectory(cell.runs_dir, key).path}/{stream}", _FLAGS)
    blocks = dict(_blocks(log, header_start(key.job, key.task, stream)))
    if unlogged is not None:
        blocks[key.attempt] = unlogged, 0, os.fstat(unlogged).st_size
    return list(blocks.values())


def _blocks(log: int, start: bytes) -> Iterator[tuple[int, Extent]]:
    """Each with its attempt."""
    if not os.fstat(log).st_size:
        return
    text, at = mmap.mmap(log, 0, prot=mmap.PROT_READ), -1
    while (at := text.find(start, at + 1)) >= 0:
        if (rest := _REST_OF_HEADER.match(text, at + len(start))) and int(rest[3]) == at:
            yield int(rest[1]), (log, rest.end(), int(rest[2]))


def _become(user: UnixUser) -> None:
    """Groups, gid and uid, in that order, as each step needs the rights that the next gives up."""
    if not os.getuid():
        os.setgroups(user.groups)
        os.setgid(user.gid)
        os.setuid(user.uid)
        if os.getresgid() != (user.gid,) * 3:
            raise PermissionError(0, "the group id did not change")
    if os.getresuid() != (user.uid,) * 3:
        raise PermissionError(0, "this cluster was not started by root")
