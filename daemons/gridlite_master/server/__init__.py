"""The edge of the master: sockets, clocks and threads around the transitions."""
