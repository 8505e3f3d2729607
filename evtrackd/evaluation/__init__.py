"""Labelled datasets, metrics and plots."""
