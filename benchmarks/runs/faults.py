"""Faults to plant in fixtures/verify/training, each with where `verify --run` must find it."""

from dataclasses import dataclass
from pathlib import Path

import transform
from transform.verify.runs.verdict import RunVerdict

ORIGINAL = Path(__file__).parents[2] / "fixtures" / "verify" / "training"


@dataclass(frozen=True)
class Fault:
    #: The original's text, and what the port is made from instead.
    right: str
    wrong: str
    step: int
    what: str
    name: str
    #: Parts of the lines that must be shown, in the original and in the port.
    lines: tuple[str, str]

    def plant(self, folder: Path) -> Path:
        text = (ORIGINAL / "train.py").read_text()
        assert text.count(self.right) == 1, self.right
        (folder / "source").mkdir(parents=True)
        (folder / "source" / "train.py").write_text(text.replace(self.right, self.wrong))
        transform.convert_tree(folder / "source", folder / "port")
        return folder / "port"

    def is_found(self, verdict: RunVerdict) -> bool:
        found = verdict.culprit
        if not found or (found.step, found.what, found.name) != (self.step, self.what, self.name):
            return False
        places = found.original, found.converted
        return all(place and part in place.code for place, part in zip(places, self.lines, strict=True))


def _both(line: str) -> tuple[str, str]:
    return line, line


FAULTS = {
    "lost moving average": Fault(
        "kept.mul_(0.999).add_(weight,",
        "kept.mul(0.999).add(weight,",
        2,
        "weights",
        "Net#2.conv.weight",
        _both("deepcopy"),
    ),
    "lost average in a dict": Fault(
        "shadow[name] = 0.99", "_ = 0.99", 2, "copies of weights", "shadow[0]", _both("model(pictures)")
    ),
    "dropped loss term": Fault(" + 0.01 * scores.pow(2).mean()", "", 1, "losses", "", ("backward", "")),
    "schedule off by one": Fault(
        "step_size=5", "step_size=6", 6, "learning rates", "Net.conv.weight", ("optimizer.step()", "optimizer")
    ),
    "another momentum": Fault("momentum=0.9", "momentum=0.89", 2, "weights", "Net.conv.weight", _both("SGD(")),
    "no weight decay": Fault(", weight_decay=5e-4", "", 1, "weights", "Net.conv.weight", _both("SGD(")),
    "wrong augmentation": Fault("RandomHorizontalFlip", "RandomVerticalFlip", 1, "batches", "", _both("__getitem__")),
    "another crop": Fault("padding=2", "padding=1", 1, "draws", "RandomCrop", _both("self.change(")),
    "missing eval()": Fault("    model.eval()\n", "", 4, "mode", "Net", _both("model(pictures)")),
    "another dropout rate": Fault("Dropout(0.25)", "Dropout(0.2)", 1, "draws", "Net.drop", _both("self.drop(")),
    "another slope": Fault("LeakyReLU(0.1)", "LeakyReLU(0.11)", 1, "outputs", "Net.act", _both("LeakyReLU(")),
    "another function": Fault("torch.tanh(", "torch.sigmoid(", 1, "inputs", "Net.drop", _both("self.drop(")),
    "cut gradient": Fault(
        "x.flatten(1)", "x.detach().flatten(1)", 1, "gradients", "Net.norm.bias", _both("BatchNorm2d(")
    ),
    "gradients not cleared": Fault(
        "        optimizer.zero_grad()\n", "", 2, "gradients", "Net.head.bias", ("optimizer.step()", "optimizer")
    ),
    "a norm's momentum": Fault(
        "BatchNorm2d(8)", "BatchNorm2d(8, momentum=0.9)", 1, "buffers", "Net.norm.running_mean", _both("BatchNorm2d(")
    ),
    "another initialiser": Fault(
        "std=0.1", "std=0.05", 1, "initial weights", "Net.hidden.weight", _both("self.hidden =")
    ),
}
