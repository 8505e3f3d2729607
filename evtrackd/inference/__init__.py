"""Runs DANet on ONNX Runtime or torch behind one protocol."""
