"""Names the original's layers, and records the tensors that outlast a step."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from typing import Any

import torch

from transform.verify.runs.probe.copies import collections_of
from transform.verify.runs.probe.origins import DRAWN, INITIALIZED, UNSET, Origins
from transform.verify.runs.probe.storage import Event, Stored, Writer, checksum
from transform.verify.runs.probe.watcher import Notes, Watcher

_ATTRIBUTE_SAMPLE = 2**16


def has_weights(layer: Any) -> bool:
    return next(layer.parameters(), None) is not None


def _own_weights(layer: Any) -> list[Any]:
    return [weight for weight in layer._parameters.values() if weight is not None]


def _shape(weight: Any) -> list[int]:
    if torch.nn.parameter.is_lazy(weight):
        raise NotImplementedError("verify --run cannot give the port the weights of a lazy layer; give it its size")
    return list(weight.shape)


class OriginalState:
    def __init__(self, watcher: Watcher, writer: Writer, origins: Origins) -> None:
        self.watcher, self.writer, self.origins = watcher, writer, origins
        #: For each layer of a model, what the recording says of it.
        self.described = Notes()
        #: Names for the weights that an optimiser has and no layer does.
        self.loose = Notes()
        self.has_new_layers = False
        self._names: set[str] = set()
        self._last: dict[str, Stored] = {}
        self._copies: set[str] = set()
        #: The checksums that weights have had lately, by which a copy is known.
        self._recent: list[set[int]] = [set()]

    def tensors(self) -> Iterator[tuple[str, str, Any]]:
        """Each with its key and role."""
        for layer, description in self.described.items():
            plain = {name: value for name, value in vars(layer).items() if isinstance(value, torch.Tensor)}
            for role, table in (("weight", layer._parameters), ("buffer", layer._buffers), ("attribute", plain)):
                for name, tensor in table.items():
                    if tensor is not None and name != "num_batches_tracked":
                        yield f"{description['name']}.{name}", role, tensor
        yield from ((key, "weight", weight) for weight, key in self.loose.items())

    def keys(self) -> dict[int, str]:
        """Of the weights, by their ids. One that is tied has its first."""
        return {id(tensor): key for key, role, tensor in list(self.tensors())[::-1] if role == "weight"}

    def name_loose(self, weights: list[Any]) -> list[str]:
        known = {id(weight) for layer in self.watcher.layers() for weight in _own_weights(layer)}
        names = []
        for weight in weights:
            if id(weight) not in known and weight not in self.loose:
                names.append(self.unused_name("tensor"))
                self.loose[weight] = names[-1]
        return names

    def record(self, with_copies: bool = True) -> Event:
        models = self._new_models() if self.has_new_weights() else []
        tensors = list(self.tensors())
        entries = {key: entry for key, role, tensor in tensors if (entry := self._entry(key, role, tensor))}
        sums = {one["array"]["checksum"] for one in entries.values() if one["role"] == "weight"}
        if sums != self._recent[-1]:
            self._recent = [*self._recent[-2:], sums]
        if with_copies:
            copies = [(key, "copy", one) for key, one in self._find_copies([tensor for _, _, tensor in tensors])]
            entries.update({key: entry for key, role, one in copies if (entry := self._entry(key, role, one))})
        self.origins.forget()
        return {"models": models, "tensors": entries, "place": self.watcher.script.here()}

    def _entry(self, key: str, role: str, tensor: Any) -> Event | None:
        array = self.watcher.framework.view(tensor)
        if array is None:
            return None
        origin, is_new = self.origins.of(tensor), key not in self._last
        start = None
        if origin == INITIALIZED or (is_new and origin == DRAWN):
            start = "random"
        elif is_new:
            start = "unset" if origin == UNSET else "fixed"
        limit = _ATTRIBUTE_SAMPLE if role == "attribute" and start != "random" else None
        self._last[key] = self.writer.array(array, limit, self._last.get(key))
        return {"role": role, "start": start, "array": self._last[key]}

    def _find_copies(self, own: list[Any]) -> Iterator[tuple[str, Any]]:
        addresses = {tensor.data_ptr() for tensor in own if tensor.layout == torch.strided}
        shapes = {tensor.shape for tensor in own}
        for name, tensors in collections_of(torch.Tensor):
            if name not in self._copies:
                alike = (one for one in tensors if one.layout == torch.strided and one.shape in shapes)
                arrays = (self.watcher.framework.view(one) for one in alike if one.data_ptr() not in addresses)
                first = next((array for array in arrays if array is not None and array.size and array.std()), None)
                if first is None or not any(checksum(first) in sums for sums in self._recent):
                    continue
                self._copies.add(name)
            yield from ((f"{name}[{place}]", tensor) for place, tensor in enumerate(tensors))

    def has_new_weights(self) -> bool:
        if self.has_new_layers:
            self.has_new_layers = any(_own_weights(one) and one not in self.described for one in self.watcher.layers())
        return self.has_new_layers

    def _new_models(self) -> list[Event]:
        gc.collect()  # a model that the program has dropped need have no partner
        layers = self.watcher.layers()
        children = {id(child) for layer in layers for child in layer.children()}
        models = []
        for root in (layer for layer in layers if id(layer) not in children):
            if any(_own_weights(layer) and layer not in self.described for layer in root.modules()):
                models.append(self._describe(root))
        return models

    def _describe(self, root: Any) -> Event:
        known = self.described.get(root)
        prefix = known["name"] if known else self.unused_name(type(root).__name__)
        # How one of PyTorch's own layers uses its children is its own affair.
        stock = (one for one in root.modules() if _own_weights(one) and type(one).__module__.startswith("torch."))
        hidden = {id(inner) for layer in stock for inner in layer.modules() if inner is not layer}
        layers = []
        for path, layer in root.named_modules():
            if layer not in self.described:
                self.described[layer] = {
                    "name": self.unused_name(f"{prefix}.{path}") if path else prefix,
                    "kind": type(layer).__name__,
                    "place": self.watcher.place_of(layer),
                    "built": self.watcher.built.get(layer),
                    "own": {name: _shape(one) for name, one in layer._parameters.items() if one is not None},
                    "has_weights": has_weights(layer),
                    "is_leaf": all(id(child) in hidden for child in layer.children()),
                    "is_watched": id(layer) not in hidden,
                }
            layers.append({**self.described.get(layer), "path": path})
        return {"layers": layers, "shapes": [_shape(weight) for weight in root.parameters()]}

    def unused_name(self, start: str) -> str:
        name, count = start, 1
        while name in self._names:
            count += 1
            name = f"{start}#{count}"
        self._names.add(name)
        return name
