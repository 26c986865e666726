"""Double selection, by least squares or by a likelihood."""
