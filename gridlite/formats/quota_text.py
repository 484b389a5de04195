"""Resource quota sets: blocks in braces. A set's rules are one attribute, with a line for each."""

from collections.abc import Iterator

from gridlite.errors import Refusal
from gridlite.formats.config_text import add_attribute, bad_line, fold, logical_lines

_INDENT = 3
_VALUE_COLUMN = 16


def parse_quota_sets(text: str) -> list[dict[str, str]]:
    sets = []
    attributes: dict[str, str] | None = None
    rules: list[str] = []
    for number, line in _with_braces_apart(text):
        name, _, value = line.partition(" ")
        if (attributes is None) != (line == "{"):
            raise bad_line(
                number, f'unexpected "{name[:100]}"', "each set stands between a { and a }"
            )
        if attributes is None:
            attributes, rules = {}, []
        elif line == "}":
            sets.append(attributes | ({"limit": "\n".join(rules)} if rules else {}))
            attributes = None
        elif name == "limit" and value:
            rules.append(value)
        else:
            add_attribute(attributes, number, name, value)
    if attributes is not None:
        raise Refusal("error: unexpected end of file", "the last set lacks its }")
    return sets


def show_quota_set(attributes: dict[str, str], folded: bool = True) -> str:
    lines = ["{"]
    for name, text in attributes.items():
        head = (" " * _INDENT + name).ljust(_VALUE_COLUMN)
        for value in text.split("\n"):
            lines.append(
                fold(head, value, _INDENT, True) if folded and name == "limit" else head + value
            )
    return "\n".join([*lines, "}"])


def _with_braces_apart(text: str) -> Iterator[tuple[int, str]]:
    """A set's braces may share a line with its first and its last attribute."""
    for number, line in logical_lines(text):
        if line.startswith("{") and line != "{":
            yield number, "{"
            line = line[1:].strip()
        if line.endswith("}") and line != "}" and line.count("}") > line.count("{"):
            yield number, line[:-1].strip()
            line = "}"
        yield number, line
