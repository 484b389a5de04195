"""The job's $TMPDIR. The keeper does the work, so a hung file system stalls only that run."""

import asyncio
import errno
import os
import stat

from gridlite.cell import Cell
from gridlite.model.runs import RunSpec
from gridlite_shepherd.keeper.client import Keeper
from gridlite_shepherd.process.launch import Launch
from gridlite_shepherd.process.users import UnixUser, ourselves

# rm is used as it follows no link, and copes with any depth.
_REMOVE = 'rm -rf --one-file-system -- "$1" || { chmod -R u+rwX -- "$1"; rm -rf -- "$1"; }'


async def make_tmpdir(cell: Cell, run_spec: RunSpec, owner: UnixUser, keeper: Keeper) -> str:
    """If something that is not the job's has the usual name, $TMPDIR gets another."""
    parent, key = run_spec.exec_settings.tmpdir.rstrip("/"), run_spec.key
    # A pool's hosts may share a machine, and MPI libraries take a shared $TMPDIR for a shared host.
    parent = cell.settings.get("tmpdir", parent) if parent == "/tmp" else parent
    path = usual = f"{parent}/{key.job}.{key.task}.{run_spec.queue}"
    while error := await keeper.make_directory(path, owner):
        if error != errno.EEXIST:
            raise OSError(error, os.strerror(error), path)
        if len(run_spec.peers) > 0 and await asyncio.to_thread(_is_shared_with_peer, path, owner):
            break
        path = f"{usual}.{os.urandom(4).hex()}"
    return path


def _is_shared_with_peer(path: str, owner: UnixUser) -> bool:
    """Hosts may share a file system. The directory is root's while the peer is making it."""
    try:
        found = os.lstat(path)
    except FileNotFoundError:
        return False
    being_made = found.st_uid == os.getuid() and stat.S_IMODE(found.st_mode) == 0o700
    return stat.S_ISDIR(found.st_mode) and (found.st_uid == owner.uid or being_made)


def is_gone(error: int) -> bool:
    """By the outcome of `Keeper.remove_directory`."""
    return error in (0, errno.ENOENT)


async def remove_tmpdir(path: str, owner: UnixUser | None, keeper: Keeper) -> None:
    """The owner removes what the owner can. Root is left only what a root prolog put there.

    Without an `owner`, it is whoever owns the directory.
    """

    async def run(user: UnixUser, *words: str) -> None:
        environment = {"PATH": os.defpath}
        launch = Launch(program=words[0], arguments=[*words], environment=environment, owner=user)
        await keeper.start(launch, counted_apart=True).exit

    if is_gone(await keeper.remove_directory(path)):
        return
    if owner is None:
        try:
            found = await asyncio.to_thread(os.lstat, path)
        except OSError:
            return
        owner = UnixUser(str(found.st_uid), found.st_uid, found.st_gid, [], "/", "")
    await run(owner, "sh", "-c", _REMOVE, "sh", path)
    if not (is_gone(await keeper.remove_directory(path)) or os.getuid()):
        await run(ourselves(), "rm", "-rf", "--one-file-system", "--", path)
