"""Impulse responses by local projections, and the Granger test."""
