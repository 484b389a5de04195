"""Processes that run as the users who make requests, and the one that starts them."""
