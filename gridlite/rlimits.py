"""Turns a job's limits into the kernel's limits on each of its processes."""

import math
import resource
from collections.abc import Mapping

_RESOURCES = {
    "cpu": resource.RLIMIT_CPU,
    "fsize": resource.RLIMIT_FSIZE,
    "core": resource.RLIMIT_CORE,
    "stack": resource.RLIMIT_STACK,
    "rss": resource.RLIMIT_RSS,
    "data": resource.RLIMIT_DATA,
    "vmem": resource.RLIMIT_AS,
}
_LARGEST = 1 << 62


def apply_limits(limits: Mapping[str, float]) -> None:
    """Call last before exec: Python itself may not fit under them. None is ever raised."""
    for name, which in _RESOURCES.items():
        hard = limits.get(f"h_{name}", math.inf)
        soft = min(limits.get(f"s_{name}", math.inf), hard)
        if soft < _LARGEST:
            ceiling = resource.getrlimit(which)[1]
            hard = min(hard, math.inf if ceiling == resource.RLIM_INFINITY else ceiling)
            new_hard = math.ceil(hard) if hard < _LARGEST else resource.RLIM_INFINITY
            resource.setrlimit(which, (math.ceil(min(soft, hard)), new_hard))
