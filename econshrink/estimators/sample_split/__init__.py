"""Inference by sample splitting."""
