"""From an estimate to its covariance, tests and bootstrap."""
