"""Models that are a file: ONNX, `torch.export` and TorchScript."""
