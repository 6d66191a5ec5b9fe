"""The update formulas, one file each. A rule does not know which coordinates it is given."""
