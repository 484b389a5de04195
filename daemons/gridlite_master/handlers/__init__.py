"""Users' requests: who may make each, and what it does."""
