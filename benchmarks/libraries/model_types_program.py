"""The PyTorch program of `model_types`, which is converted for the other side: `SIDE WORK [TYPE...]`."""

import gc
import inspect
import json
import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers.models.auto import modeling_auto

from benchmarks.libraries.shrinking import variants
from benchmarks.yardstick.forking import describe, run_each

MOST_WEIGHTS = 30_000_000
NUDGES = 8
SIDE, WORK = sys.argv[1], Path(sys.argv[2])


def class_names() -> dict[str, str]:
    """For each model type its bare model, or else the first with a head."""
    found: dict[str, str] = {}
    tables = [table for name, table in vars(modeling_auto).items() if name.endswith("_MAPPING_NAMES")]
    for table in [modeling_auto.MODEL_MAPPING_NAMES, *tables]:
        for kind, names in table.items():
            name = names if isinstance(names, str) else names[0]
            if not name.endswith("Config"):
                found.setdefault(kind, name)
    return found


def setting(config: Any, *names: str, default: int) -> Any:
    parts = [getattr(config, part, None) for part in ("vision_config", "audio_config", "encoder_config")]
    values = (getattr(part, name, None) for part in [config, *parts] for name in names)
    return next(filter(None, values), default)


def input_choices(model: Any) -> list[dict[str, Any]]:
    """The fullest first. A model for text and images that needs placeholders for these gets the text alone."""
    random, config = np.random.default_rng(0), model.config
    size = setting(config, "image_size", default=64)
    image = (setting(config, "num_channels", default=3), *([size, size] if isinstance(size, int) else size))
    bins = setting(config, "num_mel_bins", "input_feat_per_channel", "feature_projection_input_dim", default=80)
    text = {"input_ids": random.integers(4, 24, (2, 8)), "attention_mask": np.arange(8) < np.array([[8], [6]])}
    text["attention_mask"] = text["attention_mask"].astype(np.int64)
    shapes = [
        {"pixel_values": (2, *image)},
        {"pixel_values": (1, setting(config, "num_frames", default=2), *image)},
        {"input_values": (2, 2000)},
        {"input_values": (2, 1, 2000)},
        {"input_features": (2, bins, 64)},
        {"input_features": (2, 64, bins)},
    ]
    taken = inspect.signature(model.forward).parameters
    media = [{key: random.standard_normal(one[key], np.float32)} for one in shapes for key in one if key in taken]
    texts = [{key: value for key, value in text.items() if key in taken}] if "input_ids" in taken else []
    choices = [*({**words, **medium} for words in texts for medium in media[:1]), *texts, *media]
    decoder = {"decoder_input_ids": random.integers(4, 24, (2, 5))} if "decoder_input_ids" in taken else {}
    return [{**choice, **decoder} for choice in choices]


def tensors_in(value: Any, place: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, torch.Tensor):
        yield place, value
    elif isinstance(value, Mapping | list | tuple):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from tensors_in(part, f"{place}.{key}")


def results(model: Any, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The outputs, and the gradients of a randomly weighted sum of them. A large gradient is sampled."""
    model.zero_grad()
    outputs = dict(tensors_in(model(**{key: torch.from_numpy(value) for key, value in inputs.items()}), "output"))
    found = {place: output.detach().numpy().copy() for place, output in outputs.items()}
    random, terms = np.random.default_rng(1), []
    for output in outputs.values():
        if output.is_floating_point():
            factors = torch.from_numpy(random.standard_normal(tuple(output.shape), np.float32))
            terms.append((output * factors).sum())
    loss: torch.Tensor = sum(terms)
    loss.backward()
    for name, weight in model.named_parameters():
        if weight.grad is not None:
            found[f"gradient.{name}"] = weight.grad.numpy().ravel()[:: weight.numel() // 8192 | 1].copy()
    return found


def built(kind: Any, settings: dict[str, Any], folder: Path) -> Any:
    """Weights that start at 0 or 1 would hide faults, so all are shaken. Both sides load them from the folder."""
    with torch.device("meta"):
        size = sum(weight.numel() for weight in kind(kind.config_class.from_dict(settings)).parameters())
    if size > MOST_WEIGHTS:
        raise ValueError(f"it has {size} weights")
    torch.manual_seed(0)
    model = kind(kind.config_class.from_dict(settings)).float()
    with torch.no_grad():
        for weight in filter(torch.is_floating_point, model.parameters()):
            weight.add_(torch.randn_like(weight) * 0.02)
    model.save_pretrained(folder)
    return kind.from_pretrained(folder, dtype=torch.float32)


def original(name: str) -> Iterator[str]:
    kind, folder = getattr(transformers, class_names()[name]), WORK / name
    problems = []
    for settings in variants(kind.config_class().to_dict()):
        try:
            model = built(kind, settings, folder)
        except Exception as error:
            problems.append(describe(error))
            continue
        choices = input_choices(model)
        for inputs in choices:
            try:
                first, second = results(model, inputs), results(model, inputs)
            except Exception as error:
                problems.append(describe(error))
                continue
            if not all(np.isfinite(first[key]).all() and np.allclose(first[key], second[key]) for key in first):
                yield "its results are random or not finite"
                return
            np.savez(folder / "inputs.npz", **inputs)
            np.savez(folder / "original.npz", **first)
            yield "runs"
            return
        if not choices:
            yield "it takes none of the usual inputs"
            return
    yield problems[0]


def again(name: str) -> Iterator[str]:
    folder = WORK / name
    try:
        for label in [f"nudged{number}" for number in range(NUDGES)] if SIDE == "nudged" else [SIDE]:
            model = getattr(transformers, class_names()[name]).from_pretrained(folder, dtype=torch.float32)
            with torch.no_grad():
                for weight in model.parameters() if SIDE == "nudged" else ():
                    weight.mul_(1 + 2**-23 * torch.randn_like(weight).sign())
            np.savez(folder / f"{label}.npz", **results(model, dict(np.load(folder / "inputs.npz"))))
    except BaseException:
        (folder / f"{SIDE}.log").write_text(traceback.format_exc())
        raise
    yield "runs"


def main() -> None:
    for shared in ("PreTrainedModel", "BertModel", "LlamaModel"):  # import what all models need once
        getattr(transformers, shared)
    gc.freeze()  # or each child would copy all of this memory
    names = sys.argv[3:] or [name for name in sorted(class_names()) if not (WORK / name / f"{SIDE}.json").exists()]
    if SIDE == "port":
        names = [name for name in names if (WORK / name / "original.npz").exists()]
    for name, ends in run_each(
        original if SIDE == "original" else again, names, workers=os.cpu_count() or 1, seconds=120
    ):
        (WORK / name).mkdir(parents=True, exist_ok=True)
        (WORK / name / f"{SIDE}.json").write_text(json.dumps(ends[-1]))


if __name__ == "__main__":
    main()
