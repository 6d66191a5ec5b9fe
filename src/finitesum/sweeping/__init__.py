"""Many runs in one call."""
