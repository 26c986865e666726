"""Summaries, tables and plots."""
