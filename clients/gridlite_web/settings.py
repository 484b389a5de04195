"""How the server was asked to run. The command passes this on as JSON."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Settings:
    # Where users reach a site's server. Empty for one that serves only the user who started it.
    site: str = ""
    # Empty for all addresses.
    address: str = "127.0.0.1"
    # None for the usual one, or another if that is taken.
    port: int | None = None
    certificate: str = ""
    key: str = ""
    # Behind a proxy that logs users in: the socket, who may open it, and what names the user.
    socket: str = ""
    proxy_user: str = ""
    user_header: str = ""
    # Whom a site's server becomes, once it has its port and its key.
    run_as: str = "nobody"
