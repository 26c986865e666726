"""Double machine learning for the partially linear model."""
