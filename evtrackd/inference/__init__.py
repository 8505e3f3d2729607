"""Runs DANet on ONNX Runtime or TorchScript behind one protocol."""
