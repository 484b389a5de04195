"""What the daemons and the clients share."""

__version__ = "0.1.0"
