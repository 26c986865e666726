"""What all models, and all results, have in common."""
