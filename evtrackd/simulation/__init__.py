"""Scenes, and a sensor that turns them into events."""
