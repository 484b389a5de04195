"""What the master knows. Data only: `transitions` changes it, and `scheduler` reads it."""
