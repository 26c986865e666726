"""The debiased lasso."""
