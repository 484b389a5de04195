"""Jobs, queues, hosts, PEs, complexes and units: data and rules, with no I/O."""
