"""Reads on the head the output of a job whose host has gone, as the two often share their files."""

import asyncio
import os
import socket
import subprocess

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.gdi.client import Channel
from gridlite.gdi.messages.execd import READ_FILE, ReadOutput
from gridlite.gdi.messages.job_details import FilePart
from gridlite.system.launchers import command_to_run
from gridlite_master.runtime.master import Master

# Each holds a thread, and a hung mount must not take them all.
_readers = asyncio.Semaphore(2)


async def read_on_head(master: Master, request: ReadOutput) -> FilePart:
    cell = master.cell
    if cell.host in master.links:
        return await master.ask_host(cell.host, READ_FILE, request)
    if cell.private or not os.getuid():
        async with _readers:
            return await asyncio.to_thread(_ask_own_reader, cell, request)
    # This master cannot become the job's owner, so another host has to stand in for the head.
    if other := next(iter(master.links), None):
        return await master.ask_host(other, READ_FILE, request)
    problem = f"host {request.ran_on} has gone, and no other is there to read the file"
    raise Refusal(problem, "open it yourself, if it is on a shared file system")


def _ask_own_reader(cell: Cell, request: ReadOutput) -> FilePart:
    """The reader becomes the job's owner before it opens anything."""
    command = command_to_run("gridlite_shepherd.output_reader", "main_on_stdin()")
    command += cell.root, cell.host
    try:
        ours, theirs = socket.socketpair()
        with ours, theirs, subprocess.Popen(command, stdin=theirs.fileno()):
            theirs.close()
            return READ_FILE.read_reply(Channel(ours).request(READ_FILE.name, request))
    except OSError as error:
        raise Refusal(f"cannot read it on {cell.host}: {error.strerror or error}") from None
