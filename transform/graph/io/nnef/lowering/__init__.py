"""Runs an NNEF document to build an ONNX graph. The operations are declared in rules/nnef/."""
