"""Turns what arrives into checked dataclasses, and dataclasses into what is sent."""

from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from gridlite.errors import ProtocolError

Message = TypeVar("Message")


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    """Built on first use, as building them all would slow a daemon's start."""
    return TypeAdapter(kind)


def prepare(*kinds: type) -> None:
    """Builds the validators now, for a process that is about to fork."""
    for kind in kinds:
        _adapter(kind)


def parse(kind: type[Message], body: object) -> Message:
    try:
        message: Message = _adapter(kind).validate_python(body)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors(include_input=False, include_url=False)[0]
        place = ".".join(map(str, first["loc"]))[:200]
        raise ProtocolError(f"malformed {kind.__name__}: {place}: {first['msg']}") from None
    return message


def dump(message: object) -> Any:
    return _adapter(type(message)).dump_python(message, exclude_defaults=True)  # type: ignore[arg-type]
