"""The master: owns the cluster's state, schedules, spools and accounts."""
