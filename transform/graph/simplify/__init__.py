"""From an ONNX model to the few operators that a person would write. The model itself is never changed."""
