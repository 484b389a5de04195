"""Prints the documents of --json. docs/tools.md describes them."""

import json
import sys
from collections.abc import Iterable

from gridlite_api.documents import SCHEMA, plain


def print_document(**lists: Iterable[object]) -> None:
    """An item to a line, so that no list has to be held whole."""
    parts = {name: iter(items) for name, items in lists.items()}
    # Asked for before anything is printed, so that a refusal leaves no half of a document.
    firsts = {name: next(items, None) for name, items in parts.items()}
    write = sys.stdout.write
    write(f'{{"schema": {SCHEMA}')
    for name, items in parts.items():
        write(f', "{name}": [')
        if firsts[name] is not None:
            write(f"\n{json.dumps(plain(firsts[name]))}")
            sys.stdout.writelines(f",\n{json.dumps(plain(item))}" for item in items)
        write("]")
    write("}\n")
