"""Ask tract whether it takes a model. A worker calls this, since tract may end its process."""

from pathlib import Path

import tract


def complaint(path: Path) -> str:
    try:
        tract.nnef().with_onnx().with_tract_transformers().with_tract_extra().load(str(path)).into_runnable()
    except tract.TractError as error:
        return " ".join(str(error).strip().splitlines()[-1].split())[:200]
    return ""
