"""Partialling out."""
