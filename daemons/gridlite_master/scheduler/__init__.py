"""Matches requests to queues. One matcher serves dispatch, `-w` and "why is it waiting"."""
