"""Says in plain words why a job waits, how it is doing, or how it ended. Begin at `job.explain`."""
