"""A queue attribute's values by host: `1,[@big=8],[node2=3]`."""

import re

from gridlite.errors import Refusal
from gridlite.model.config.words import quoted

# The key of the value that holds where no override does.
DEFAULT = ""

_FIRST = re.compile(r"(?:^|, ?)\[ ?[^\s=\[\]]+ ?=")
_BETWEEN = re.compile(r"\] ?,? ?\[(?= ?[^\s=\[\]]+ ?=)")


def split_overrides(text: str) -> dict[str, str]:
    """By host, by host group and under DEFAULT, the value. The default may be absent."""
    first = _FIRST.search(text) if "[" in text else None
    if first is None:
        return {DEFAULT: text}
    if not text.endswith("]"):
        raise Refusal(
            f"error parsing value {quoted(text)}",
            "write the default first and then each override, as in 1,[@big=8],[node2=3]",
        )
    values = {DEFAULT: text[: first.start()].strip()} if first.start() else {}
    for override in _BETWEEN.split(text[text.index("[", first.start()) + 1 : -1]):
        place, _, value = override.partition("=")
        add_once(values, place.strip(), value.strip())
    return values


def add_once(values: dict[str, str], place: str, value: str) -> None:
    if place in values:
        raise Refusal(f"error: Value for {quoted(place)} is multiply defined", "keep one of them")
    values[place] = value


def join_overrides(values: dict[str, str]) -> str:
    places = sorted((place for place in values if place), key=lambda place: place[0] != "@")
    return ",".join([values[DEFAULT], *(f"[{place}={values[place]}]" for place in places)])
