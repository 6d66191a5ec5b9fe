"""Runs in files: the schema, its migrations, and checkpoints."""
