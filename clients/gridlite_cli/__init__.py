"""The q-commands and the `gridlite` command, a module each."""
