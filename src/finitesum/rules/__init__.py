"""The update formulas, one file each."""
