"""Whole runs: how they start, log, stop and keep their work."""
