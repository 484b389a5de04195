"""`python -m gridlite_cli` is the `gridlite` command."""

from gridlite_cli.launch import run

run("gridlite")
