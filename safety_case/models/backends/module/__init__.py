"""The backend for an `nn.Module`."""
