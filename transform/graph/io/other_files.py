"""Tell the files that people take for a model, and say what to do with each."""

from transform.common.errors import MindportError

LFS_POINTER = b"version https://git-lfs"
LFS_ADVICE = "a Git LFS pointer, which stands in for a file that was not downloaded: run `git lfs pull`"
_CHECKPOINT = (
    "a PyTorch checkpoint or saved model, and no ONNX: export the network with torch.onnx.export; "
    "or convert its source with `mindport convert`, and its weights with `mindport weights`"
)
_SAFETENSORS = (
    "a safetensors file, which holds weights and no graph: export its network to ONNX; "
    "or convert the network's source with `mindport convert`, which then loads this file as it is"
)
_TFLITE = "a TFLite model: convert it first, as with `python -m tf2onnx.convert --tflite FILE --output model.onnx`"
_ZIP, _PICKLED_MAGIC_NUMBER = b"PK\x03\x04", b"\x8a\x0a\x6c\xfc\x9c\x46"


def _kind(start: bytes) -> str | None:
    if start.startswith(LFS_POINTER):
        return LFS_ADVICE
    if start[4:8] == b"TFL3":
        return _TFLITE
    if start[4:8] == bytes(4) and start[8:9] == b"{":
        return _SAFETENSORS
    if start.startswith(_ZIP):
        is_torch = any(name in start for name in (b"data.pkl", b"/data/", b"/code/", b"/archive_format"))
        return _CHECKPOINT if is_torch else "a zip archive: unpack it, or export the model in it to ONNX"
    if start.startswith(b"\x80") and _PICKLED_MAGIC_NUMBER in start[:20]:
        return _CHECKPOINT
    if start.startswith(b"\x89HDF"):
        return "an HDF5 file, as Keras writes: export the model to ONNX, as with `model.export(path, format='onnx')`"
    return None


def refuse_other_files(start: bytes, name: object) -> None:
    """`start` is the file's first 512 bytes."""
    if kind := _kind(start):
        raise MindportError(f"{name}: it is {kind}")
