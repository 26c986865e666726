"""Bayesian vector autoregressions."""
