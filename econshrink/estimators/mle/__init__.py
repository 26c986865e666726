"""Any likelihood, with any penalty."""
