"""Lenses, calibration and motion-capture projection."""
