"""The qmaster_params that have a value, and the scheduler's params."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from gridlite.errors import Refusal
from gridlite.model.units import parse_bool, parse_memory, parse_time
from gridlite.text import is_number

_DURATION_OFFSET = re.compile(r"\bDURATION_OFFSET=([0-9]{1,9})(?![^\s,;])", re.IGNORECASE)


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (is_number(port) and 0 < int(port) < 65536 and host.isascii() and len(host) < 64):
        raise Refusal(text, "write ADDRESS:PORT, as in 127.0.0.1:9464 or 0.0.0.0:9464")
    return host or "127.0.0.1", int(port)


def _entries(text: str) -> int:
    if not (is_number(text) and int(text) >= 10):
        raise Refusal(text, "write a number of 10 or more")
    return int(text)


def _lifetime(text: str) -> float:
    if not 60 <= (seconds := parse_time(text)) <= 3650 * 86400:
        raise Refusal(text, "write a time from a minute to ten years")
    return seconds


def _bytes(text: str) -> float:
    if (size := parse_memory(text)) < 1 << 20:
        raise Refusal(text, "write a size of 1M or more")
    return size


def _seconds(text: str) -> int:
    if not (is_number(text) and int(text)):
        raise Refusal(text, "write a number of seconds above 0")
    return int(text)


def _milliseconds(text: str) -> int:
    if not is_number(text):
        raise Refusal(text, "write a number of milliseconds")
    return int(text)


def web_url(text: str) -> str:
    """Where users reach `gridlite web`, with no slash at the end."""
    if not re.fullmatch(
        r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/[\w.~-]+)*/?", text, re.ASCII
    ):
        raise Refusal(f'"{text[:100]}" is no address', "write one such as https://HOST:8443")
    return text.rstrip("/")


def duration_offset(params: str) -> float:
    found = _DURATION_OFFSET.search(params)
    return int(found[1]) if found else 60


def without_duration_offset(params: str) -> str:
    return _DURATION_OFFSET.sub("", params).strip(" ,;")


MASTER_PARAMETERS: Mapping[str, Callable[[str], Any]] = {
    "METRICS_ADDRESS": _address,
    "HISTORY_ENTRIES": _entries,
    "HISTORY_BYTES": _bytes,
    "CERTIFICATE_TIME": _lifetime,
    "MAX_QUEUED_BYTES": _bytes,
    "CLOSE_FAILING_HOSTS": parse_bool,
}
# Checked only when they are set, as the first release stored any value for them.
JSV_PARAMETERS: Mapping[str, Callable[[str], Any]] = {
    "JSV_TIMEOUT": _seconds,
    "JSV_THRESHOLD": _milliseconds,
    "JSV_ON_QALTER": parse_bool,
}
