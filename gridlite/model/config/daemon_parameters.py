"""qmaster_params and execd_params. A key that has no effect is kept, with a warning."""

from collections.abc import Callable, Mapping
from typing import Any

from gridlite.errors import Refusal
from gridlite.model.config.context import EditContext
from gridlite.model.config.lists import Parameters
from gridlite.model.config.parameters import JSV_PARAMETERS, MASTER_PARAMETERS, web_url
from gridlite.model.config.scalars import bad_value
from gridlite.model.config.words import quoted
from gridlite.model.host_limits import HOST_LIMITS, parse_limit
from gridlite.model.units import parse_bool

Readers = Mapping[str, Callable[[str], Any]]


def _switch(text: str) -> bool:
    """A bare key means true."""
    return parse_bool(text or "true")


class DaemonParameters(Parameters):
    def __init__(self, attribute: str, readers: Readers) -> None:
        super().__init__()
        self._attribute, self._readers = attribute, readers

    def clean_entry(self, entry: str, context: EditContext) -> str:
        key, _, value = super().clean_entry(entry, context).partition("=")
        if not (read := self._readers.get(key.upper())):
            context.advise(f"{quoted(key)} in {self._attribute} is kept, but has no effect")
            return entry
        try:
            meaning = read(value)
        except Refusal as refusal:
            raise bad_value(entry, refusal.hint) from None
        if key.upper() == "SHARETREE_RESERVED_USAGE" and not meaning:
            context.advise(f"{entry} is kept, but fair share counts slots held, not CPU time used")
        return entry


QMASTER_PARAMS = DaemonParameters(
    "qmaster_params",
    {
        **MASTER_PARAMETERS,
        **JSV_PARAMETERS,
        "WEB_URL": web_url,
        **dict.fromkeys(("STRICT_VERIFY", "FORBID_RESCHEDULE", "FORBID_APPERROR"), str),
    },
)
EXECD_PARAMS = DaemonParameters(
    "execd_params",
    {
        **dict.fromkeys(HOST_LIMITS, parse_limit),
        **dict.fromkeys(("ACCT_RESERVED_USAGE", "SHARETREE_RESERVED_USAGE"), _switch),
        **dict.fromkeys(("NOTIFY_KILL", "NOTIFY_SUSP"), str),
    },
)
