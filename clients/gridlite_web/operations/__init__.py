"""What a worker does for its user. Each function takes a session, and returns a document."""
