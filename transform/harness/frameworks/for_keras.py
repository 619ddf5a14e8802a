"""Keras, on whichever backend it has."""

from __future__ import annotations

from typing import Any

import keras

from transform.harness.frameworks.base import Array, Tensors


class Keras(Tensors):
    def tensor(self, array: Array) -> Any:
        return keras.ops.convert_to_tensor(array)

    def array(self, tensor: Any) -> Array:
        return keras.ops.convert_to_numpy(tensor)


ADAPTER = Keras()
