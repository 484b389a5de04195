"""Writes files so that a reader sees the old content or the new, never a part."""

import os


def write_atomically(path: str, data: bytes, mode: int = 0o600, sync: bool = False) -> None:
    temporary = f"{path}.{os.getpid()}.new"
    with open(temporary, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(data)
        if sync:
            file.flush()
            os.fsync(file.fileno())
    os.rename(temporary, path)
    if sync:
        flush_to_disk(os.path.dirname(path))


def flush_to_disk(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
