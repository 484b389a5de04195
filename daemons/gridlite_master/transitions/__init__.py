"""Every change of the cluster's state.

A transition takes an event, reads the time from the cluster, and leaves what must be done in
`cluster.effects`. It does no I/O and never awaits, so a simulation can drive the real thing.
"""
