"""What runs a model: the protocol, and a package for each kind of model."""
