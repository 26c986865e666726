"""Instrumental variables after selection."""
