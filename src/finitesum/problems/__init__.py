"""Ready-made objectives: one linear model, with a few lines for each loss."""
