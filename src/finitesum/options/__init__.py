"""What a user can set for a run, and the one table of methods."""
