"""Writes an ONNX graph as NNEF: in the standard's operations where tract reads them the same way, and else in tract's."""
