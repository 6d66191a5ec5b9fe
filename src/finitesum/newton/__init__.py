"""The Newton method, which docs/newton.md gives in equations. Start at descent.py."""
