"""qconf's requests to the master, and the printing of its answers."""

from __future__ import annotations

from gridlite.errors import Refusal
from gridlite_cli.output import advise, err, out
from gridlite_cli.session import Session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Master:
    def __init__(self) -> None:
        self._session: Session | None = None
        # qconf's exit status so far.
        self.status = 0

    @property
    def session(self) -> Session:
        """Made on first use, so that -help needs no cluster."""
        self._session = self._session or Session()
        return self._session

    def show(self, view: str, kind: str = "queue", name: str = "", value: str = "") -> Any:
        request = {"view": view, "kind": kind, "name": name, "value": value}
        _check_encoding(request)
        return self.session.ask("show_config", request)

    def attributes(self, view: str, kind: str, name: str = "") -> dict[str, str]:
        return {row[0]: row[1] for row in self.show(view, kind, name)}

    def every(self, kind: str) -> list[dict[str, str]]:
        return [{row[0]: row[1] for row in listing} for listing in self.show("every", kind)]

    def edit(self, verb: str, kind: str, *, confirm_as: str = "", **fields: object) -> None:
        """`confirm_as` stands in for the master's wording of a change that was made."""
        request = {"verb": verb, "kind": kind, **fields}
        _check_encoding(request)
        for sort, text in self.session.ask("edit_config", request):
            if sort == "advice":
                advise(text)
            elif sort == "note" or (sort == "done" and _confirms_on_stdout(verb, kind)):
                out(text)
            else:
                err(confirm_as if confirm_as and sort == "done" else text)
            if sort == "failed":
                self.status = 1

    def control(self, verb: str, targets: str = "") -> None:
        request = {"verb": verb, "targets": split_names(targets) if targets else []}
        _check_encoding(request)
        for text, status in self.session.ask("daemon_control", request):
            err(text)
            self.status = self.status or status

    def fail(self, refusal: Refusal) -> None:
        """Reports the failure of one name in a list, so that the others still get their turn."""
        err(refusal.message)
        advise(refusal.hint)
        self.status = self.status or refusal.status


def split_names(*lists: str) -> list[str]:
    names = [name for each in lists for name in each.replace(",", " ").split()]
    if not names:
        raise Refusal("qconf: missing object list", "the list of names is empty")
    return names


def _confirms_on_stdout(verb: str, kind: str) -> bool:
    """Grid Engine confirms most changes on stderr, but these on stdout."""
    by_attribute = verb.endswith("attr") or verb == "purge"
    return by_attribute or (verb, kind) in (("add", "user"), ("modify", "user"), ("add", "rqs"))


def _check_encoding(value: object) -> None:
    if isinstance(value, dict | list):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_encoding(part)
    elif isinstance(value, str) and not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise Refusal(
                f'error parsing value "{value[:200]}"', "it is not UTF-8: save the file as UTF-8"
            ) from None
