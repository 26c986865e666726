"""Lassos and the other penalties, with the rules that set their level."""
