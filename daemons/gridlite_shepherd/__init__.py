"""The shepherd: runs one job at a time on one host, and leaves nothing of it behind."""
