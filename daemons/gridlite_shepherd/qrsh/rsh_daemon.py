"""A task that comes through the site's own rsh_daemon, such as `sshd -i`.

The daemon is started for this one connection, as a child of the keeper, so all that it runs is
limited, accounted and killed with the job. The user's side of it runs qrsh_starter, which finds
the command in the task's directory and leaves its exit status there.
"""

import asyncio
import os
import shutil

from gridlite.cell import ARCH
from gridlite.errors import Refusal
from gridlite.gdi.frames import pack
from gridlite.gdi.messages.qrsh import PeTaskRequest
from gridlite.gdi.server.listener import listen_tcp
from gridlite.text import is_number
from gridlite_shepherd.keeper.client import Keeper
from gridlite_shepherd.process.exit import Exit
from gridlite_shepherd.process.launch import NOWHERE, Launch
from gridlite_shepherd.process.users import ourselves
from gridlite_shepherd.qrsh.connection import QrshConnection
from gridlite_shepherd.setup import commands
from gridlite_shepherd.setup.environment import JobEnvironment

CONNECT_SECONDS = 60


async def run(
    env: JobEnvironment,
    keeper: Keeper,
    client: QrshConnection,
    request: PeTaskRequest,
    name: str,
    counted_apart: bool,
) -> Exit:
    transport = "rsh" if request.host else env.run_spec.spec.transport
    settings = env.run_spec.exec_settings.transports
    if not (daemon := settings.get(f"{transport}_daemon")):
        raise Refusal(f"{transport}_command is set, but {transport}_daemon is builtin")
    directory = f"{env.directory.path}/task.{name}"
    os.mkdir(directory)
    try:
        operands = _prepare(env, request, directory) if transport == "rsh" else []
        with listen_tcp("127.0.0.1" if env.cell.is_loopback_only else "", 0) as listening:
            listening.setblocking(False)
            host = "localhost" if env.cell.is_loopback_only else env.run_spec.host
            port = str(listening.getsockname()[1])
            target = [host, port] if transport == "qlogin" else ["-p", port, host]
            no_input = [] if request.has_input or transport != "rsh" else ["-n"]
            command = [*settings[f"{transport}_command"].split(), *no_input, *target, *operands]
            client.send("started", {"command": command})
            accepted = asyncio.ensure_future(asyncio.get_running_loop().sock_accept(listening))
            gone = asyncio.ensure_future(client.closed.wait())
            await asyncio.wait(
                (accepted, gone), timeout=CONNECT_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            gone.cancel()
            if accepted.cancel():
                await asyncio.wait([accepted])
                raise Refusal(f"{transport}_command did not connect")
        with accepted.result()[0] as connection:
            connection.setblocking(True)
            user, words = ourselves(), daemon.split()
            launch = Launch(
                program=words[0],
                arguments=words,
                environment=env.safe_environment(user),
                owner=user,
                limits=env.host_limits,  # qrsh_starter cannot raise them
                cpus=env.bound_to,
                streams=(connection.fileno(), connection.fileno(), NOWHERE),
            )
            client.process = keeper.start(launch, counted_apart)
        exit = await client.process.exit
        return _true_exit(exit, directory) if transport == "rsh" and not exit.failed else exit
    finally:
        shutil.rmtree(directory)


def _prepare(env: JobEnvironment, request: PeTaskRequest, directory: str) -> list[str]:
    """Returns the remote command, quoted for the user's login shell."""
    task = commands.task(env, request, (NOWHERE, NOWHERE, NOWHERE))
    plan = (task.program, task.arguments, task.environment, task.cwd, dict(task.limits), task.nice)
    env.write_for_owner(f"{directory}/command", pack(plan), 0o400)
    env.write_for_owner(f"{directory}/status", b"", 0o600)
    paths = f"{env.cell.root}/utilbin/{ARCH}/qrsh_starter", directory
    quoted = ("'" + path.replace("'", "'\\''") + "'" for path in paths)
    return ["exec", *quoted, *([] if request.use_shell else ["noshell"])]


def _true_exit(exit: Exit, directory: str) -> Exit:
    """rsh passes no status on. The file is the user's, in a directory only we can change."""
    with open(f"{directory}/status", "rb") as file:
        text = file.read(3).decode("ascii", "replace")
    if is_number(text):
        return exit._replace(status=int(text), signal=0)
    return exit if exit.signal else exit._replace(status=255)
