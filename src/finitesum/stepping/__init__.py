"""Applying a rule to the whole of x, to blocks of it, or to its touched coordinates."""
