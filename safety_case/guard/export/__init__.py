"""The guard as one ONNX file. Its formulas are traced from the Python guard's own code."""
