"""The exec daemon: one per host, between its users, its shepherds and the master."""
