"""Published studies, redone with econshrink's public API."""
