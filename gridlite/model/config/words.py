"""The smallest pieces of configuration text: NONE, names, lists and KEY=VALUE pairs."""

import re

from gridlite.errors import Refusal

MAX_NAME_LENGTH = 512

_NAME = re.compile(r"""(?![.#!])[^\s/:'"\\\[\]{}|()@%,=*?&<>]+""")
_ENTRY = re.compile(r"(?:\([^()]*\)|[^\s,])+")


def is_none(text: str) -> bool:
    return len(text) <= 4 and text.upper() in ("NONE", "")


def split_list(text: str) -> list[str]:
    """The entries of a list that commas or blanks separate, except inside parentheses."""
    if is_none(text):
        return []
    text = text.replace(" =", "=").replace("= ", "=")
    return _ENTRY.findall(text) if "(" in text else text.replace(",", " ").split()


def split_pairs(text: str) -> dict[str, str]:
    return {key: value for key, _, value in (entry.partition("=") for entry in split_list(text))}


def quoted(text: str) -> str:
    """A user's text, fit to stand in a message."""
    short = text if len(text) <= 200 else text[:200] + "..."
    return f'"{short if short.isprintable() else ascii(short)[1:-1]}"'


def check_name(noun: str, name: str, prefix: str = "") -> None:
    bare = name.removeprefix(prefix)
    if not name.startswith(prefix):
        cause = f'the name of a {noun} begins with "{prefix}"'
    elif len(name) > MAX_NAME_LENGTH:
        cause = f"a name has at most {MAX_NAME_LENGTH} characters"
    elif bare.upper() in ("NONE", "ALL", "TEMPLATE"):
        cause = f'"{bare}" is a reserved word: choose a name'
    elif not (bare.isprintable() and _NAME.fullmatch(bare)):
        cause = (
            "a name has no blanks, no control characters and none of "
            "/ : ' \" \\ [ ] { } | ( ) @ % , = * ? & < >, and does not begin with . # or !"
        )
    else:
        return
    raise Refusal(f"{noun} name {quoted(name)} is not valid", cause)
