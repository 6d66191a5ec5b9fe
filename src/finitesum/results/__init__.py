"""The record of a run, the result that shows it, and the file that keeps it."""
