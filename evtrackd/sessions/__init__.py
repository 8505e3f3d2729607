"""Recorded sessions: their folders, how they are written, and how they are run again."""
