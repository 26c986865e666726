"""The penalized regressions: the lasso and its relatives."""
