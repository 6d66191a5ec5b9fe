"""The samples of a linear model, in each kind of storage."""
