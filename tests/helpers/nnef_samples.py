"""Small NNEF and ONNX models, written out for a test."""

import io
import tarfile

import nnef
import numpy as np
import onnx
import onnx_ir as ir

TRACT = "extension tract_registry tract_core;"
COMPOSITIONAL = "extension KHR_enable_fragment_definitions, KHR_enable_operator_expressions;"


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def dat(array, quantised=False):
    """A tensor's file, as Khronos's own library writes it."""

    class Unseekable(io.BytesIO):
        def seekable(self):
            return False

    stream = Unseekable()
    nnef.write_tensor(stream, np.asarray(array), quantized=quantised)
    return stream.getvalue()


def document(body, shape=(1, 4, 6, 7), head="", outputs="y", **weights):
    """The files of a graph from `x` to `y`, with a variable for each of the weights."""
    lines = [f"x = external<scalar>(shape = [{', '.join(map(str, shape))}]);"]
    for name, array in weights.items():
        kind = "integer" if array.dtype == np.int64 else "scalar"
        lines.append(f"{name} = variable<{kind}>(shape = {list(array.shape)}, label = '{name}');")
    text = "\n".join(["version 1.0;", head, f"graph net(x) -> ({outputs})", "{", *lines, body, "}", ""])
    return {"graph.nnef": text} | {f"{name}.dat": dat(array) for name, array in weights.items()}


def _as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def as_folder(files, folder):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(_as_bytes(content))
    return folder


def as_tar(files, mode="w"):
    """`files` is a dict, or pairs where a name is to come twice."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode) as tar:
        for name, content in files.items() if isinstance(files, dict) else files:
            member = tarfile.TarInfo(name)
            member.size = len(_as_bytes(content))
            tar.addfile(member, io.BytesIO(_as_bytes(content)))
    return stream.getvalue()


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def quant_line(name, scale, zero_point=0, bits=8, signed=False):
    settings = f"zero_point = {zero_point}, scale = {scale}, bits = {bits}, signed = {str(signed).lower()}"
    return f'"{name}": zero_point_linear_quantize({settings}, symmetric = false);\n'


def quantised_convolution():
    """Bytes in, bytes out."""
    random = np.random.default_rng(0)
    weight, bias = random.integers(0, 255, (3, 4, 3, 3), np.uint8), random.integers(-900, 900, (1, 3), np.int32)
    body = "c = conv(x, w, b, padding = [(1, 1), (1, 1)]); y = max_pool(c, size = [1, 1, 2, 2], border = 'ignore');"
    lines = [("x", 0.125, 50), ("w", 0.015625, 128), ("b", 0.001953125, 0, 32, True), ("c", 0.5, 120), ("y", 0.5, 120)]
    return document(body, w=weight, b=bias) | {"graph.quant": "".join(quant_line(*line) for line in lines)}


def scaling(seed):
    return document("y = mul(x, w);", (1, 4), w=noise(1, 4, seed=seed))


def with_submodels():
    """`enc` starts the names of a sibling and of a weight, and `encoder` has a submodel of its own."""
    calls = "a = tract_core_submodel([x], label = 'enc'); b = tract_core_submodel([a], label = 'encoder');"
    top = document(f"{calls} y = add(b, enc_bias);", (1, 4), TRACT, enc_bias=noise(1, 4, seed=1))
    encoder = document(
        "a = tract_core_submodel(x, label = 'deep'); y = sub(a, w);", (1, 4), TRACT, w=noise(1, 4, seed=2)
    )
    return top | under("enc", scaling(3)) | under("encoder", encoder | {"deep.nnef.tgz": as_tar(scaling(4), "w:gz")})


def through_submodels(x):
    return x * noise(1, 4, seed=3) * noise(1, 4, seed=4) - noise(1, 4, seed=2) + noise(1, 4, seed=1)


def onnx_model(text, opset=21, **weights):
    """From ONNX's text syntax, with an initialiser for each of the weights."""
    proto = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "own": 1]> {text}'
    )
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items())
    return ir.from_proto(proto)
