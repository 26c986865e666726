"""One thin class for each procedure: prepare, call the method, wrap the answer."""
