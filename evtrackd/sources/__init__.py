"""Cameras, real and otherwise, behind one protocol."""
