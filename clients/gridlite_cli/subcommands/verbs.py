"""For subcommands that have several verbs, of which each takes only some of the options."""

from argparse import Namespace
from collections.abc import Collection

from gridlite.errors import Refusal

_SPELLINGS = {"command_words": "--command", "host_names": "--names", "trailing": "--"}


def refuse_others(options: Namespace, taken: Collection[str]) -> None:
    for name, value in vars(options).items():
        is_given = value is not None and value is not False and value != []
        if is_given and name not in (*taken, "verb", "command"):
            flag = _SPELLINGS.get(name) or f"--{name.replace('_', '-')}"
            word = f'"{value[0]}"' if name == "names" else flag
            command = f"gridlite {options.command} {options.verb}"
            raise Refusal(f"{word} does not go with `{command}`", status=2)
