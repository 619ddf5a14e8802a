"""For code that takes and gives NumPy's own arrays, as Caffe does."""

from __future__ import annotations

from typing import Any

import numpy as np

from transform.harness.frameworks.base import Array, Tensors


class NumPy(Tensors):
    def tensor(self, array: Array) -> Any:
        return array

    def array(self, tensor: Any) -> Array:
        return np.array(tensor)


ADAPTER = NumPy()
