"""Immutable results, their tables and their plots."""
