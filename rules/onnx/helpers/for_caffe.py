"""Caffe describes a net in a text file. These classes write that text, and run it with OpenCV."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from . import Network


def load(path: Path | str | None = None) -> Any:
    """The network with its weights, ready for inference. This needs OpenCV 4; Caffe itself reads the two files."""
    import cv2

    network = Network()
    weights = np.fromfile(path or Path(__file__).with_suffix(".caffemodel"), np.uint8)
    network.runtime = cv2.dnn.readNetFromCaffe(np.frombuffer(network.prototxt().encode(), np.uint8), weights)
    return network


class Blob:
    def __init__(self, layer: Any, top: int) -> None:
        self.layer, self.top = layer, top


class Layer:
    """A Caffe layer, with the fields of its parameter message. Calling it connects it to its inputs."""

    def __init__(self, kind: str, tops: int = 1, **settings: Any) -> None:
        self.kind, self.tops, self.settings = kind, tops, settings
        self.bottoms: tuple[Blob, ...] = ()

    def __call__(self, *bottoms: Blob) -> Any:
        self.bottoms = bottoms
        return Blob(self, 0) if self.tops == 1 else [Blob(self, top) for top in range(self.tops)]


class Part:
    """Layers that belong together. `build` connects them."""

    build: Callable[..., Any]

    def __call__(self, *inputs: Any) -> Any:
        return self.build(*inputs)


class Net(Part):
    """A whole net. Calling it runs it on NumPy arrays, once `load` has given it a runtime."""

    inputs: tuple[tuple[str, tuple[int, ...]], ...]
    outputs: tuple[str, ...]
    runtime: Any

    def __call__(self, *inputs: Any) -> Any:
        for (name, _), array in zip(self.inputs, inputs, strict=True):
            self.runtime.setInput(array, name)
        results = self.runtime.forward(self.outputs)
        return results[0] if len(results) == 1 else results

    def prototxt(self) -> str:
        sources = {Layer("Input", shape={"dim": shape}): name for name, shape in self.inputs}
        results = self.build(*[source() for source in sources])
        results = [results] if isinstance(results, Blob) else results
        names = {**dict(named_layers(self, "")), **sources}
        # A Split with one top only gives its input another name.
        for result, name in zip(results, self.outputs, strict=True):
            while name in names.values():
                name += "_"
            names[Layer("Split")(result).layer] = name
        ends = list(names)[-len(results) :]
        self.outputs = tuple(names[end] for end in ends)
        return describe_layers([*sources, *ends], names)


def named_layers(part: Any, path: str) -> Iterator[tuple[Layer, str]]:
    """The weights in the caffemodel go by these names."""
    if isinstance(part, Layer):
        yield part, path
    elif isinstance(part, (Part, list)):
        for name, member in enumerate(part) if isinstance(part, list) else vars(part).items():
            yield from named_layers(member, f"{path}.{name}" if path else str(name))


def describe_layers(ends: list[Layer], names: dict[Layer, str]) -> str:
    order: dict[Layer, None] = {}
    waiting = ends[::-1]
    while waiting:
        missing = [blob.layer for blob in waiting[-1].bottoms if blob.layer not in order]
        waiting += missing[::-1]
        if not missing:
            layer = waiting.pop()
            order[layer] = None
            names.setdefault(layer, f"{layer.kind.lower()}/{len(order)}")

    def blob_name(blob: Blob) -> str:
        return f"{names[blob.layer]}:{blob.top}" if blob.top else names[blob.layer]

    lines, read = [], {blob_name(blob) for layer in order for blob in layer.bottoms}
    sections = {"Deconvolution": "convolution", "InnerProduct": "inner_product", "BatchNorm": "batch_norm"}
    for layer in order:
        tops = [Blob(layer, top) for top in range(layer.tops)]
        lines += ["layer {", f'  name: "{names[layer]}"', f'  type: "{layer.kind}"']
        lines += [f'  bottom: "{blob_name(blob)}"' for blob in layer.bottoms]
        lines += [f'  top: "{blob_name(blob)}"' for blob in tops]
        if layer.settings:
            lines.append(f"  {describe_field(sections.get(layer.kind, layer.kind.lower()) + '_param', layer.settings)}")
        lines.append("}")
        for name in [blob_name(blob) for blob in tops if layer.tops > 1 and blob_name(blob) not in read]:
            lines.append(f'layer {{ name: "{name}/unused" type: "Silence" bottom: "{name}" }}')
    return "\n".join(lines) + "\n"


def describe_field(name: str, value: Any) -> str:
    if isinstance(value, dict):
        return f"{name} {{ {' '.join(describe_field(key, part) for key, part in value.items())} }}"
    if isinstance(value, tuple):
        return " ".join(describe_field(name, part) for part in value)
    return f"{name}: {str(value).lower() if isinstance(value, bool) else value}"


def crop(x: Blob, size: tuple[int | None, ...]) -> Blob:
    """Caffe's pooling rounds its size up. This drops the rows and columns that rounding down would not give."""
    for axis, length in enumerate(size, 2):
        if length:
            x = Layer("Slice", tops=2, axis=axis, slice_point=length)(x)[0]
    return x
