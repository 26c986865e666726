"""A folder for each estimator. None imports another."""
