"""Labels from a motion-capture take of the recorded scene."""
