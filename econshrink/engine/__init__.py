"""Penalized least squares in numba: arrays in, solution and status out."""
