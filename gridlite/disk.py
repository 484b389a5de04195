"""Writes files so that a reader sees the old content or the new, never a part."""

import os


def write_atomically(path: str, data: bytes, mode: int = 0o600, sync: bool = False) -> None:
    temporary = f"{path}.{os.getpid()}.new"
    # Always a new file, so that no link which another has put there is followed.
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        descriptor = os.open(temporary, flags, mode)
    except FileExistsError:
        os.unlink(temporary)
        descriptor = os.open(temporary, flags, mode)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
        if sync:
            os.fsync(descriptor)
        os.rename(temporary, path)
    except OSError:
        os.unlink(temporary)
        raise
    finally:
        os.close(descriptor)
    if sync:
        flush_to_disk(os.path.dirname(path))


def flush_to_disk(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
