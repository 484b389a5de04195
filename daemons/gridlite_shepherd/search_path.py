"""Keeps gridlite's commands on a job's PATH, and ahead of another Grid Engine's."""

import os

_SYSTEM_DIRECTORIES = "/usr/local/bin", "/usr/bin", "/bin"
_BOURNE_SHELLS = "sh", "bash", "dash", "ksh", "zsh"
# The script is read by the login shell itself, so that it has the functions of the profile.
_AFTER_THE_PROFILE = 'PATH=$SGE_BINARY_PATH:$PATH; . "$0"'


def _other_installations(binaries: str) -> list[str]:
    """The system's directories with a qrsh that is not ours. No user's path is looked at."""
    found = [each for each in _SYSTEM_DIRECTORIES if os.access(f"{each}/qrsh", os.F_OK)]
    ours = found and os.path.realpath(f"{binaries}/qrsh")
    return [each for each in found if os.path.realpath(f"{each}/qrsh") != ours]


def with_our_commands(path: str, binaries: str) -> str:
    """A user's PATH, which is changed only if it would lead to the other qrsh."""
    directories, others = path.split(":"), _other_installations(binaries)
    for index, directory in enumerate(directories):
        if directory == binaries:
            break
        if directory.rstrip("/") in others:
            return ":".join([*directories[:index], binaries, *directories[index:]])
    return path


def for_login_shell(shell: str, binaries: str, is_own_copy: bool = False) -> list[str]:
    """What goes before the script among its arguments, as /etc/profile may reset PATH.

    A pool's host makes its own copy of the cell, whose settings no site's profile can have read.
    """
    is_needed = is_own_copy or _other_installations(binaries)
    if is_needed and os.path.basename(shell) in _BOURNE_SHELLS:
        return ["-c", _AFTER_THE_PROFILE]
    return []
