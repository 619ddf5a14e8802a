"""The values that TensorBoard shows, each as a part of its `Summary.Value` message."""

from __future__ import annotations

import io
import wave
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor
from PIL import Image

from .event_files import _proto, _proto_float32


def _logged_array(value: Any) -> Any:
    if isinstance(value, Tensor):
        return (value.astype(ms.float32) if value.dtype == ms.bfloat16 else value).asnumpy()
    return np.array([_logged_array(part) for part in value] if isinstance(value, (list, tuple)) else value)


def _scalar_summary(value: Any) -> bytes:
    array = _logged_array(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise ValueError(f"a scalar for the log has to be one number, not {array.dtype} of shape {array.shape}")
    return _proto_float32(2, array)


def _histogram_summary(values: Any, bins: Any, max_bins: int | None) -> bytes:
    values = _logged_array(values).astype(np.float64).ravel()
    if isinstance(bins, str) and bins == "tensorflow":  # they grow by a tenth, on both sides of zero
        steps = 1e-12 * 1.1 ** np.arange(774)
        bins = np.concatenate([-steps[::-1], [0], steps])
    counts, edges = np.histogram(values, bins)
    if max_bins is not None and len(counts) > max_bins:
        starts = np.arange(0, len(counts), len(counts) // max_bins)
        counts, edges = np.add.reduceat(counts, starts), np.append(edges[starts], edges[-1])
    filled = np.flatnonzero(counts)
    if not filled.size:
        raise ValueError("a histogram needs at least one value within its bins")
    # Only right edges are stored, so an empty bin in front gives the first one its left edge.
    counts, edges = np.append(0, counts[filled[0] : filled[-1] + 1]), edges[filled[0] : filled[-1] + 2]
    figures = values.min(), values.max(), values.size, values.sum(), values @ values
    return _raw_histogram_summary(figures, edges, counts)


def _raw_histogram_summary(figures: Any, edges: Any, counts: Any) -> bytes:
    lists = (_logged_array(part).astype("<f8").tobytes() for part in (edges, counts))
    return _proto((5, _proto(*enumerate([*map(float, figures), *lists], 1))))


def _picture_bytes(pixels: Any) -> Any:
    """Bytes stay as they are, and other values go from 0 to 1."""
    return pixels if pixels.dtype == np.uint8 else (pixels.astype(np.float32) * 255).clip(0, 255).astype(np.uint8)


def _tiled(pixels: Any, axes: str, columns: int) -> Any:
    """One picture as H x W x C, from one or several whose axes are named by N, C, H and W."""
    axes = axes.upper()
    if pixels.ndim != len(axes) or len(set(axes)) != len(axes) or not {"H", "W"} <= set(axes) <= set("NCHW"):
        raise ValueError(f"the format {axes} does not fit images of shape {pixels.shape}")
    axes += "".join(axis for axis in "NC" if axis not in axes)
    pixels = pixels.reshape(pixels.shape + (1,) * (4 - pixels.ndim)).transpose([axes.index(axis) for axis in "NHWC"])
    count, height, width, channels = pixels.shape
    columns = min(columns, count)
    pixels = np.pad(pixels, [(0, -count % columns), (0, 0), (0, 0), (0, 0)])
    grid = pixels.reshape(-1, columns, height, width, channels).swapaxes(1, 2).reshape(-1, columns * width, channels)
    return grid.repeat(3, 2) if channels == 1 else grid


def _image_summary(frames: list[Any], fps: float | None = None) -> bytes:
    """A PNG, or with `fps` a GIF."""
    (first, *others), file = [Image.fromarray(_picture_bytes(frame)) for frame in frames], io.BytesIO()
    if fps is None:
        first.save(file, "PNG")
    else:
        first.save(file, "GIF", save_all=True, append_images=others, duration=1000 / fps, loop=0)
    return _proto((4, _proto(*enumerate([*frames[0].shape, file.getvalue()], 1))))


def _audio_summary(samples: Any, rate: int) -> bytes:
    levels, file = (_logged_array(samples).squeeze().clip(-1, 1) * 32767).astype("<i2"), io.BytesIO()
    channels = 1 if levels.ndim == 1 else levels.shape[1]
    with wave.open(file, "wb") as sound:
        sound.setparams((channels, 2, int(rate), 0, "NONE", ""))
        sound.writeframes(levels.tobytes())
    content = _proto((2, channels), (3, len(levels)), (4, file.getvalue()), (5, "audio/wav"))
    return _proto((6, _proto_float32(1, np.array(rate)) + content))


def _plugin_summary(plugin: str, settings: bytes = b"") -> bytes:
    return _proto((9, _proto((1, _proto((1, plugin), (2, settings))))))


def _text_summary(text: str) -> bytes:
    one_string = _proto((1, 7), (2, _proto((2, _proto((1, 1))))), (8, text))
    return _plugin_summary("text") + _proto((8, one_string))


def _precision_recall_summary(labels: Any, predictions: Any, count: int, weights: Any) -> bytes:
    labels, count = _logged_array(labels).astype(np.float64).ravel(), min(count, 127)
    slots = np.floor(_logged_array(predictions).ravel() * (count - 1))
    weights = 1.0 if weights is None else _logged_array(weights).ravel()
    binned = (np.histogram(slots, count, (0, count - 1), weights=part * weights)[0] for part in (labels, 1 - labels))
    hits, false_alarms = (part[::-1].cumsum()[::-1] for part in binned)
    ratios = hits / np.maximum(hits + false_alarms, 1e-7), hits / max(hits[0], 1e-7)
    table = np.array([hits, false_alarms, false_alarms[0] - false_alarms, hits[0] - hits, *ratios], "<f4")
    floats = _proto((1, 1), (2, _proto(*((2, _proto((1, size))) for size in table.shape))), (5, table.tobytes()))
    return _plugin_summary("pr_curves", _proto((2, count))) + _proto((8, floats))


def _hyperparameter_summaries(settings: dict[str, Any], metrics: dict[str, Any]) -> dict[str, bytes]:
    """By their tags: what the experiment has, this run's values, and that it has ended well."""
    kinds, values = [], []
    for name, value in settings.items():
        if value is not None:
            # The type's number, and the field of a `Value` that holds it.
            kind, field = (1, 3) if isinstance(value, str) else (3, 2)
            kinds.append((4, _proto((1, name), (4, kind))))
            values.append((1, _proto((1, name), (2, _proto((field, float(value) if kind == 3 else value))))))
    measures = [(5, _proto((1, _proto((2, name))))) for name in metrics]
    parts: dict[str, Any] = {
        "experiment": [*kinds, *measures],
        "session_start_info": values,
        "session_end_info": [(1, 1)],
    }
    return {
        f"_hparams_/{name}": _plugin_summary("hparams", _proto((number, _proto(*fields))))
        for number, (name, fields) in enumerate(parts.items(), 2)
    }
