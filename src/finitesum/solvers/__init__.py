"""The ways from one logged point to the next."""
