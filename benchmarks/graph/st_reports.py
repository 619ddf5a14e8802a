"""Hold ST's JSON reports against its text reports: `python -m benchmarks.graph.st_reports FOLDER...`.

Each folder is a project. A JSON file is compared with the project's text report that agrees with it best.
"""

import re
import sys
from pathlib import Path

from transform import load_model


def _number(text, *patterns):
    found = next(filter(None, (re.search(pattern, text, re.MULTILINE) for pattern in patterns)), None)
    return found and float(found[1].replace(",", ""))


def _names(text, side):
    return re.findall(rf"^{side}(?: \d+/\d+)? +: +'?([^\s']+)", text, re.MULTILINE) or None


def _is_listed(text, tensors):
    """The STM32N6's report names no inputs or outputs, but has each in its table of layers, with the channels last."""
    rows = dict(re.findall(r"^\d+ +(\S+) \(\w*\) +\[(\S+)\]", text, re.MULTILINE))
    sizes = {name: sorted(map(int, re.findall(r"\d+", shape))) for name, shape in rows.items()}
    return bool(tensors) and all(sizes.get(each.name) == sorted(each.shape) for each in tensors)


def stated(text, is_model):
    """What the text report says. `is_model` asks for the model's layers, not for the compiled ones."""
    table = text.partition("Model name - ")[2].partition("model/c-model")[0]
    kilobytes = re.search(r"^Total:.*weights: +([\d.]+) kB +activations: +([\d.]+) kB", text, re.MULTILINE)
    return {
        "macc": _number(text, r"^macc +: +([\d,]+)", r"^model: macc=([\d,]+)"),
        "weights": round(float(kilobytes[1]) * 1024) if kilobytes else _number(text, r"^weights \(ro\) +: +([\d,]+)"),
        "ram": round(float(kilobytes[2]) * 1024) if kilobytes else _number(text, r"^activations \(rw\) +: +([\d,]+)"),
        "all ram": _number(text, r"^ram \(total\) +: +([\d,]+)"),
        "inputs": _names(text, "input"),
        "outputs": _names(text, "output"),
        "layers": len(re.findall(r"^[\d ]+ \w+ \((?!Input)\w+\)", table, re.MULTILINE))
        if is_model
        else _number(text, r"^c-node # +: +(\d+)", r"^Total number of epochs:? +(\d+)"),
    }


def shown(model):
    metrics = model.metrics
    return {
        "macc": metrics.macc,
        "weights": metrics.weights,
        "ram": metrics.ram,
        "all ram": metrics.total_ram - (metrics.rt_ram or 0),
        "inputs": [each.name for each in model.inputs],
        "outputs": [each.name for each in model.outputs],
        "layers": len(model.layers),
    }


def main():
    for project in map(Path, sys.argv[1:]):
        texts = [path.read_text(errors="replace") for path in project.rglob("*_report.txt")]
        for path in sorted(path for end in ("c_graph", "c_info", "report") for path in project.rglob(f"*_{end}.json")):
            model = load_model(path)
            ours, verdicts = shown(model), []
            for text in texts:
                theirs = {key: x for key, x in stated(text, path.stem.endswith("report")).items() if x is not None}
                for side in {"inputs", "outputs"} - theirs.keys():
                    theirs[side] = ours[side] if _is_listed(text, getattr(model, side)) else "in the table of layers"
                differing = [f"{key} {ours[key]}, not {x}" for key, x in theirs.items() if ours[key] != x]
                verdicts.append((len(differing), [key for key, x in theirs.items() if ours[key] == x], differing))
            _, same, differing = min(verdicts)
            print(f"{path.relative_to(project)}: agrees in {', '.join(same)}", *differing, sep="; ")


if __name__ == "__main__":
    main()
