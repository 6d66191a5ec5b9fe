"""What follows a fit: standard errors, and the choice of a penalty."""
