"""What a user sees of a run: the table, the bar and the plot."""
