"""Writes an ONNX graph as NNEF: in the standard's operations where tract reads them alike, and else in tract's."""
