"""Notices changes to what is spooled, so that no code has to ask for them to be saved.

The spool holds records, each with a kind and a key. A `SpooledDict` holds the objects of one kind
by key. Putting an object in, taking it out, or assigning one of its spooled attributes tells the
cluster that its record has changed, and the next commit writes the record as it then is.

A change inside an attribute's value would go unseen. So spooled attributes have types that cannot
be changed in place (tuples, `Mapping`, frozen dataclasses), and mypy enforces that. The states of
an array's tasks are the exception: see `task_states`.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeVar

# These names are part of the spool's format.
RecordKind = Literal[
    "job", "progress", "run", "counters", "receipt", "blob", "host", "queue", "object", "member",
    "usage", "standby", "imported", "authority", "token", "predecessors", "reservation",
    "maintenance", "last_id", "login", "submit_key", "pool", "pool_host",
]  # fmt: skip
NoteChange = Callable[[RecordKind, Hashable], None]

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Spooled:
    """An object whose attributes are watched while it is in a `SpooledDict`."""

    __slots__ = ("_note_change", "_record_key")
    _note_change: NoteChange | None
    _record_key: Hashable
    # By attribute, the kind of record that holds it. Other attributes are not spooled.
    RECORDS: ClassVar[Mapping[str, RecordKind]]

    def __new__(cls, *_: Any, **__: Any) -> Self:
        made = object.__new__(cls)
        object.__setattr__(made, "_note_change", None)
        return made

    # Hidden from mypy, which would let any misspelt attribute be assigned.
    if not TYPE_CHECKING:

        def __setattr__(self, name, value):
            if self._note_change and name in self.RECORDS:
                self._note_change(self.RECORDS[name], self._record_key)
            object.__setattr__(self, name, value)


class SpooledDict(dict[Key, Value]):
    """A subclass, so that reading is as fast as in a plain dict."""

    def __init__(self, note_change: NoteChange, *kinds: RecordKind) -> None:
        super().__init__()
        self._note_change = note_change
        self._kinds = kinds

    def __setitem__(self, key: Key, value: Value) -> None:
        for kind in self._kinds:
            self._note_change(kind, key)
        if isinstance(spooled := self._spooled_part(value), Spooled):
            spooled._record_key, spooled._note_change = key, self._note_change
        super().__setitem__(key, value)

    def __delitem__(self, key: Key) -> None:
        for kind in self._kinds:
            self._note_change(kind, key)
        if isinstance(spooled := self._spooled_part(self[key]), Spooled):
            spooled._note_change = None
        super().__delitem__(key)

    def discard(self, key: Key) -> None:
        if key in self:
            del self[key]

    def _spooled_part(self, value: Value) -> object:
        return value

    # dict's own versions of these would bypass the two methods above.
    pop = popitem = setdefault = update = clear = __ior__ = None  # type: ignore[assignment]


class SpooledQueue(SpooledDict[Key, Value], OrderedDict[Key, Value]):  # type: ignore[misc]
    """For entries that leave oldest first. A plain dict gets slow at finding its first key."""
