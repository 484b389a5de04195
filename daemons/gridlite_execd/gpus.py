"""Finds the host's NVIDIA GPUs."""

import ctypes
import logging
from functools import cache

log = logging.getLogger(__name__)


@cache
def find_gpus() -> tuple[str, ...]:
    """By NVML's indices, which follow the PCI bus."""
    try:
        ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return ()
    import pynvml  # type: ignore[import-untyped]  # 3 MiB that other hosts are spared

    try:
        pynvml.nvmlInit()
        try:
            return tuple(map(str, range(pynvml.nvmlDeviceGetCount())))
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        log.warning("NVML is installed, but finds no GPUs: %s", error)
        return ()
