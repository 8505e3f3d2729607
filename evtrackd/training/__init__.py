"""Clips, roll-outs, the loss and the training loop."""
