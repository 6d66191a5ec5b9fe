"""What users hand over, checked and made flat: numbers, arrays, structures and functions."""
