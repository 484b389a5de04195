"""Turns the master's pages into pages of the size that an HTTP client asks for."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from typing import Any

from gridlite.errors import ProtocolError, Refusal
from gridlite.gdi.frames import pack, unpack
from gridlite.gdi.message import Item, PagedMethod, Request
from gridlite_api.session import Session

# A search that finds little gives a short page, with a cursor, rather than go on for long.
MAX_PAGES_READ = 100
BAD_CURSOR = "that is not a cursor of this list", "pass on `next` as it was given"


def write_cursor(*parts: object) -> str:
    return urlsafe_b64encode(pack(parts)).decode().rstrip("=")


def read_cursor(cursor: str) -> Any:
    try:
        return unpack(urlsafe_b64decode(cursor + "=="))
    except (ValueError, ProtocolError):
        raise Refusal(*BAD_CURSOR) from None


def page(
    session: Session,
    method: PagedMethod[Request, Item],
    request: Request,
    cursor: str | None,
    limit: int,
    is_wanted: Callable[[Item], bool] = lambda _: True,
) -> tuple[list[Item], str | None]:
    match read_cursor(cursor) if cursor else [method.name, None, 0]:
        case [method.name, after, int(skipped)] if skipped >= 0:
            found: list[Item] = []
        case _:
            raise Refusal(*BAD_CURSOR)
    for _ in range(MAX_PAGES_READ):
        reply = method.read_reply(session.send(method.name, vars(request) | {"after": after}))
        for position, item in enumerate(reply.items[skipped:], skipped):
            if is_wanted(item):
                if len(found) == limit:
                    return found, write_cursor(method.name, after, position)
                found.append(item)
        after, skipped = reply.next, 0
        if after is None:
            return found, None
    return found, write_cursor(method.name, after, 0)
