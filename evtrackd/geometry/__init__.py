"""Lenses, and the calibrations that describe them."""
