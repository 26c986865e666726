"""The bootstrap of any function of a frame."""
