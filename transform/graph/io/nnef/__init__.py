"""NNEF, in Khronos's dialect and in tract's: read into the ONNX form, and written from it."""
