"""SummaryWriter, as torch.utils.tensorboard and tensorboardX have it. It needs neither, nor TensorBoard."""

from __future__ import annotations

import json
import math
import os
import socket
import time
import warnings
from typing import Any
from urllib.parse import quote

import numpy as np
from PIL import Image

from .event_files import _EventFile, _proto
from .summaries import (
    _audio_summary,
    _histogram_summary,
    _hyperparameter_summaries,
    _image_summary,
    _logged_array,
    _picture_bytes,
    _precision_recall_summary,
    _raw_histogram_summary,
    _scalar_summary,
    _text_summary,
    _tiled,
)


def _tagged(tag: str, summary: bytes) -> bytes:
    return _proto((1, _proto((1, tag)) + summary))


def hyperparameter_summaries(hparam_dict: Any, metric_dict: Any, hparam_domain_discrete: Any = None) -> list[bytes]:
    """`tensorboardX.summary.hparams`. MindSpore has none."""
    return [_tagged(*pair) for pair in _hyperparameter_summaries(hparam_dict, metric_dict).items()]


class SummaryWriter:
    """Writes TensorBoard's event files, which MindSpore's SummaryRecord does not."""

    def __init__(
        self,
        log_dir: Any = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        started = time.strftime("%b%d_%H-%M-%S")
        self.log_dir = log_dir or os.path.join("runs", f"{started}_{socket.gethostname()}{comment}")
        self.filename_suffix = filename_suffix
        self._files: dict[str, _EventFile] = {}
        self._embeddings: list[str] = []
        self._open(purge_step)

    def _open(self, purge_step: int | None) -> None:
        file = self._file()
        if purge_step is not None:  # a new start tells TensorBoard to drop what was logged from that step on
            file.write(_proto((7, _proto((1, 1)))), purge_step)

    def _file(self, run: str = "") -> _EventFile:
        if run not in self._files:
            self._files[run] = _EventFile(os.path.join(self.log_dir, run.lstrip("/")), self.filename_suffix)
        return self._files[run]

    def _add(self, tag: str, summary: bytes, step: Any, walltime: Any, run: str = "") -> None:
        self._file(run).add_summary(_tagged(tag, summary), step, walltime)

    def _get_file_writer(self) -> _EventFile:
        return self._file()

    def get_logdir(self) -> Any:
        return self.log_dir

    def add_scalar(
        self, tag: str, scalar_value: Any, global_step: Any = None, walltime: Any = None, *style: Any, **styles: Any
    ) -> None:
        self._add(tag, _scalar_summary(scalar_value), global_step, walltime)

    def add_scalars(self, main_tag: str, tag_scalar_dict: Any, global_step: Any = None, walltime: Any = None) -> None:
        for tag, value in tag_scalar_dict.items():
            self._add(main_tag, _scalar_summary(value), global_step, walltime, self._run_of(main_tag, tag))

    def _run_of(self, main_tag: str, tag: str) -> str:
        return f"{main_tag.replace('/', '_')}_{tag}"

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Any = None,
        bins: Any = "tensorflow",
        walltime: Any = None,
        max_bins: int | None = None,
    ) -> None:
        self._add(tag, _histogram_summary(values, bins, max_bins), global_step, walltime)

    def add_histogram_raw(
        self,
        tag: str,
        min: Any,
        max: Any,
        num: Any,
        sum: Any,
        sum_squares: Any,
        bucket_limits: Any,
        bucket_counts: Any,
        global_step: Any = None,
        walltime: Any = None,
    ) -> None:
        summary = _raw_histogram_summary((min, max, num, sum, sum_squares), bucket_limits, bucket_counts)
        self._add(tag, summary, global_step, walltime)

    def add_image(
        self, tag: str, img_tensor: Any, global_step: Any = None, walltime: Any = None, dataformats: str = "CHW"
    ) -> None:
        self._add(tag, _image_summary([_tiled(_logged_array(img_tensor), dataformats, 8)]), global_step, walltime)

    def add_images(
        self, tag: str, img_tensor: Any, global_step: Any = None, walltime: Any = None, dataformats: str = "NCHW"
    ) -> None:
        is_list = isinstance(img_tensor, list) and "N" not in dataformats.upper()
        self.add_image(tag, img_tensor, global_step, walltime, f"N{dataformats}" if is_list else dataformats)

    def add_figure(
        self, tag: str, figure: Any, global_step: Any = None, close: bool = True, walltime: Any = None
    ) -> None:
        from matplotlib import pyplot  # whoever has a figure has matplotlib
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        pictures = []
        for one in figure if isinstance(figure, list) else [figure]:
            canvas = FigureCanvasAgg(one)
            canvas.draw()
            pictures.append(np.array(canvas.buffer_rgba())[..., :3])
            if close:
                pyplot.close(one)
        self.add_image(tag, pictures, global_step, walltime, "NHWC")

    def add_video(
        self, tag: str, vid_tensor: Any, global_step: Any = None, fps: float = 4, walltime: Any = None
    ) -> None:
        clips = _logged_array(vid_tensor)
        frames = [_tiled(frame, "NCHW", math.ceil(len(clips) ** 0.5)) for frame in clips.swapaxes(0, 1)]
        self._add(tag, _image_summary(frames, fps), global_step, walltime)

    def add_audio(
        self, tag: str, snd_tensor: Any, global_step: Any = None, sample_rate: int = 44100, walltime: Any = None
    ) -> None:
        self._add(tag, _audio_summary(snd_tensor, sample_rate), global_step, walltime)

    def add_text(self, tag: str, text_string: str, global_step: Any = None, walltime: Any = None) -> None:
        self._add(f"{tag}/text_summary", _text_summary(text_string), global_step, walltime)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: Any = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: Any = None,
    ) -> None:
        self._add(tag, _precision_recall_summary(labels, predictions, num_thresholds, weights), global_step, walltime)

    def add_hparams(
        self,
        hparam_dict: dict[str, Any],
        metric_dict: dict[str, Any],
        hparam_domain_discrete: Any = None,
        run_name: str | None = None,
        global_step: Any = None,
    ) -> None:
        summaries = _hyperparameter_summaries(hparam_dict, metric_dict)
        summaries.update({tag: _scalar_summary(value) for tag, value in metric_dict.items()})
        run = run_name or str(time.time())
        for tag, summary in summaries.items():
            self._add(tag, summary, global_step, None, run)

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: Any = None,
        global_step: Any = None,
        tag: str = "default",
        metadata_header: Any = None,
    ) -> None:
        step = f"{int(global_step or 0):05d}"
        part = f"{step}/{quote(tag, safe=' ')}"
        folder = os.path.join(self.log_dir, part)
        os.makedirs(folder, exist_ok=True)
        np.savetxt(os.path.join(folder, "tensors.tsv"), _logged_array(mat), "%.9g", "\t")
        lines = [
            f"tensor_name: {json.dumps(f'{tag}:{step}', ensure_ascii=False)}",
            f'tensor_path: "{part}/tensors.tsv"',
        ]
        if metadata is not None:
            rows = metadata.tolist() if hasattr(metadata, "tolist") else metadata
            rows = [[row] for row in rows] if metadata_header is None else [metadata_header, *rows]
            with open(os.path.join(folder, "metadata.tsv"), "w", encoding="utf-8") as file:
                file.writelines("\t".join(map(str, row)) + "\n" for row in rows)
            lines.append(f'metadata_path: "{part}/metadata.tsv"')
        if label_img is not None:
            pictures = _logged_array(label_img)
            columns = math.ceil(len(pictures) ** 0.5)
            square = np.pad(pictures, [(0, columns**2 - len(pictures)), (0, 0), (0, 0), (0, 0)])
            Image.fromarray(_picture_bytes(_tiled(square, "NCHW", columns))).save(os.path.join(folder, "sprite.png"))
            sizes = f"single_image_dim: {pictures.shape[3]} single_image_dim: {pictures.shape[2]}"
            lines.append(f'sprite {{ image_path: "{part}/sprite.png" {sizes} }}')
        self._embeddings.append(f"embeddings {{ {' '.join(lines)} }}\n")
        with open(os.path.join(self.log_dir, "projector_config.pbtxt"), "w", encoding="utf-8") as file:
            file.writelines(self._embeddings)

    def add_graph(self, *args: Any, **kwargs: Any) -> None:
        warnings.warn("add_graph logs nothing on MindSpore: export the model with mindspore.export", stacklevel=2)

    def flush(self) -> None:
        """Every event is written at once."""

    def close(self) -> None:
        self._files.clear()

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class XSummaryWriter(SummaryWriter):
    """tensorboardX's, which has other names for some arguments and folders."""

    def __init__(
        self, logdir: Any = None, *args: Any, log_dir: Any = None, write_to_disk: bool = True, **kwargs: Any
    ) -> None:
        self.write_to_disk = write_to_disk
        self.scalar_dict: dict[str, list[list[Any]]] = {}
        super().__init__(logdir or log_dir, *args, **kwargs)
        self.logdir = self.log_dir

    def _open(self, purge_step: int | None) -> None:
        if self.write_to_disk:
            super()._open(purge_step)

    def _add(self, *args: Any) -> None:
        if self.write_to_disk:
            super()._add(*args)

    def _run_of(self, main_tag: str, tag: str) -> str:
        return f"{main_tag}/{tag}"

    def add_scalars(self, main_tag: str, tag_scalar_dict: Any, global_step: Any = None, walltime: Any = None) -> None:
        super().add_scalars(main_tag, tag_scalar_dict, global_step, walltime)
        for tag, value in tag_scalar_dict.items():
            entry = [walltime or time.time(), global_step, float(_logged_array(value).item())]
            self.scalar_dict.setdefault(os.path.join(self.log_dir, main_tag, tag), []).append(entry)

    def add_hparams(self, hparam_dict: Any, metric_dict: Any, name: Any = None, global_step: Any = None) -> None:  # type: ignore[override]
        super().add_hparams(hparam_dict, metric_dict, None, name, global_step)

    def export_scalars_to_json(self, path: Any) -> None:
        with open(path, "w", encoding="utf-8") as file:
            json.dump(self.scalar_dict, file)
        self.scalar_dict = {}
