"""Who this process runs as."""

import os
import pwd


def own_name() -> str:
    """A number stands for a name that this host does not know."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())
