"""Average effects of a binary treatment."""
