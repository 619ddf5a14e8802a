"""torchvision's COCO, CelebA and SVHN, read from the same files."""

from __future__ import annotations

import io
import os
from collections import namedtuple
from pathlib import Path
from typing import Any

import numpy as np
from mindspore import Tensor
from PIL import Image

from .image_datasets import _checked_download, _dataset_file, _LabelledImages, _write_whole_file, pil_loader


class VisionDataset(_LabelledImages):
    """`transforms` takes an image and its target together."""

    def __init__(
        self, root: Any = None, transforms: Any = None, transform: Any = None, target_transform: Any = None
    ) -> None:
        is_separate = transform is not None or target_transform is not None
        if is_separate and transforms is not None:
            raise ValueError("give transforms, or else transform and target_transform")
        super().__init__(root, transform, target_transform)
        self.transforms = self._transformed if is_separate else transforms


class CocoDetection(VisionDataset):
    """MindSpore's ready-made datasets are pipelines. This one is indexed, and gives Pillow's images."""

    def __init__(
        self, root: Any, annFile: Any, transform: Any = None, target_transform: Any = None, transforms: Any = None
    ) -> None:
        from pycocotools.coco import COCO  # torchvision needs it too, and evaluation code asks for this object

        super().__init__(root, transforms, transform, target_transform)
        self.coco = COCO(annFile)
        self.ids = sorted(self.coco.imgs)

    def _load_image(self, id: int) -> Any:
        return pil_loader(os.path.join(self.root, self.coco.imgs[id]["file_name"]))

    def _load_target(self, id: int) -> list[Any]:
        return self.coco.loadAnns(self.coco.getAnnIds(id))

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        sample = self._load_image(self.ids[index]), self._load_target(self.ids[index])
        return sample if self.transforms is None else self.transforms(*sample)

    def __len__(self) -> int:
        return len(self.ids)


class CocoCaptions(CocoDetection):
    """MindSpore's ready-made datasets are pipelines. This one is indexed, and gives Pillow's images."""

    def _load_target(self, id: int) -> list[Any]:
        return [annotation["caption"] for annotation in super()._load_target(id)]


_CelebATable = namedtuple("_CelebATable", ["header", "files", "values"])


class CelebA(_LabelledImages):
    """MindSpore's ready-made datasets are pipelines. This one is indexed, and gives Pillow's images."""

    base_folder = "celeba"

    def __init__(
        self,
        root: Any,
        split: str = "train",
        target_type: Any = "attr",
        transform: Any = None,
        target_transform: Any = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform, target_transform)
        self.split, self.target_type = split, target_type if isinstance(target_type, list) else [target_type]
        if split.lower() not in ("train", "valid", "test", "all"):
            raise ValueError(f"the split is train, valid, test or all, not {split!r}")
        if set(self.target_type) - {"attr", "identity", "bbox", "landmarks"}:
            raise ValueError(f"a target is attr, identity, bbox or landmarks, not {target_type!r}")
        parts = self._table("list_eval_partition.txt", 0)
        is_in = parts.values[:, 0] == ("train", "valid", "test", "all").index(split.lower())
        chosen = np.flatnonzero(is_in | (split.lower() == "all"))
        attributes = self._table("list_attr_celeba.txt", 2)
        self.filename = [parts.files[place] for place in chosen]
        self.identity = Tensor(self._table("identity_CelebA.txt", 0).values[chosen])
        self.bbox = Tensor(self._table("list_bbox_celeba.txt", 2).values[chosen])
        self.landmarks_align = Tensor(self._table("list_landmarks_align_celeba.txt", 2).values[chosen])
        self.attr, self.attr_names = Tensor((attributes.values[chosen] + 1) // 2), attributes.header

    def _table(self, name: str, header_lines: int) -> _CelebATable:
        path = Path(self.root, self.base_folder, name)
        if not path.is_file():
            raise RuntimeError(f"{path} is missing. CelebA cannot be downloaded from here: unpack it there by hand")
        lines = path.read_text().splitlines()
        rows = [line.split() for line in lines[header_lines:] if line.strip()]
        header = lines[1].split() if header_lines else []
        return _CelebATable(header, [row[0] for row in rows], np.array([row[1:] for row in rows], np.int64))

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        index = int(index)
        image = Image.open(os.path.join(self.root, self.base_folder, "img_align_celeba", self.filename[index]))
        tables = {"attr": self.attr, "identity": self.identity, "bbox": self.bbox, "landmarks": self.landmarks_align}
        targets = [tables[kind][index, 0] if kind == "identity" else tables[kind][index] for kind in self.target_type]
        return self._transformed(image, tuple(targets) if targets[1:] else targets[0] if targets else None)

    def __len__(self) -> int:
        return len(self.filename)


class SVHN(_LabelledImages):
    """MindSpore's ready-made datasets are pipelines. This one is indexed, and gives Pillow's images."""

    url = "http://ufldl.stanford.edu/housenumbers/"
    checksums = (
        ("train", "e26dedcc434d2e4c54c9b2d4a06d8373"),
        ("test", "eb5a983be6a315427106f1b164d9cef3"),
        ("extra", "a93ce644f1a588dc4d68dda5feec44a7"),
    )

    def __init__(
        self,
        root: Any,
        split: str = "train",
        transform: Any = None,
        target_transform: Any = None,
        download: bool = False,
    ) -> None:
        from scipy.io import loadmat  # MindSpore depends on it

        super().__init__(root, transform, target_transform)
        if split not in dict(self.checksums):
            raise ValueError(f"the split is train, test or extra, not {split!r}")
        self.split, self.filename = split, f"{split}_32x32.mat"
        path = Path(self.root, self.filename)
        if download and not path.is_file():
            _write_whole_file(path, _checked_download(self.url + self.filename, dict(self.checksums)[split]))
        contents = loadmat(io.BytesIO(_dataset_file(path)))
        self.data = contents["X"].transpose(3, 2, 0, 1)
        self.labels = contents["y"].astype(np.int64).ravel() % 10  # the file calls the digit 0 "10"

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        return self._transformed(Image.fromarray(self.data[index].transpose(1, 2, 0)), int(self.labels[index]))

    def __len__(self) -> int:
        return len(self.data)
