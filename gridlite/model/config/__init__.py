"""The cluster configuration as text objects: its table, its edits, and its way to a Site."""
