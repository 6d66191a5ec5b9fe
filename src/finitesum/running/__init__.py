"""Whole runs: which samples, when to log, when to stop, and what is kept."""
