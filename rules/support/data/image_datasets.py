"""torchvision.datasets, read from the same files."""

from __future__ import annotations

import gzip
import hashlib
import io
import os
import pickle
import tarfile
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from mindspore import Tensor
from PIL import Image

from .datasets import Dataset

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


class _LabelledImages(Dataset[Any]):
    def __init__(self, root: Any, transform: Any, target_transform: Any) -> None:
        self.root = os.path.expanduser(root) if isinstance(root, str) else root
        self.transform, self.target_transform = transform, target_transform

    def _transformed(self, image: Any, target: Any) -> tuple[Any, Any]:
        return (
            image if self.transform is None else self.transform(image),
            target if self.target_transform is None else self.target_transform(target),
        )


def pil_loader(path: Any) -> Any:
    """MindSpore's datasets decode images inside their pipeline."""
    with Image.open(path) as image:
        return image.convert("RGB")


class DatasetFolder(_LabelledImages):
    """The files below `root`, which has a folder for each class."""

    def __init__(
        self,
        root: Any,
        loader: Callable[[str], Any],
        extensions: Any = None,
        transform: Any = None,
        target_transform: Any = None,
        is_valid_file: Any = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform, target_transform)
        self.loader, self.extensions = loader, extensions
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples = self.make_dataset(
            self.root, self.class_to_idx, extensions=extensions, is_valid_file=is_valid_file, allow_empty=allow_empty
        )
        self.targets = [sample[1] for sample in self.samples]

    def find_classes(self, directory: Any) -> tuple[list[str], dict[str, int]]:
        classes = sorted(path.name for path in Path(directory).iterdir() if path.is_dir())
        if not classes:
            raise FileNotFoundError(f"{directory} has no folder for any class")
        return classes, {name: number for number, name in enumerate(classes)}

    @staticmethod
    def make_dataset(
        directory: Any, class_to_idx: Any, extensions: Any = None, is_valid_file: Any = None, allow_empty: bool = False
    ) -> list[tuple[str, int]]:
        if (extensions is None) == (is_valid_file is None):
            raise ValueError("give one of extensions and is_valid_file")
        endings = (extensions,) if isinstance(extensions, str) else tuple(extensions or ())
        is_wanted = is_valid_file or (lambda path: path.lower().endswith(endings))
        samples = []
        for label in sorted(class_to_idx):
            folders = sorted(os.walk(os.path.join(directory, label), followlinks=True))
            paths = (os.path.join(folder, name) for folder, _, names in folders for name in sorted(names))
            found = [(path, class_to_idx[label]) for path in paths if is_wanted(path)]
            if not found and not allow_empty:
                raise FileNotFoundError(f"{directory} has no valid file for the class {label}")
            samples += found
        return samples

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        path, target = self.samples[index]
        return self._transformed(self.loader(path), target)

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(DatasetFolder):
    """`ImageFolderDataset` is a pipeline, with no `__getitem__` and no `transform`."""

    def __init__(
        self,
        root: Any,
        transform: Any = None,
        target_transform: Any = None,
        loader: Callable[[str], Any] = pil_loader,
        is_valid_file: Any = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = None if is_valid_file else IMG_EXTENSIONS
        super().__init__(root, loader, extensions, transform, target_transform, is_valid_file, allow_empty)
        self.imgs = self.samples


def _checked_download(url: str, md5: str) -> bytes:
    with urllib.request.urlopen(url, timeout=60) as response:
        content = response.read()
    if hashlib.md5(content, usedforsecurity=False).hexdigest() != md5:
        raise RuntimeError(f"{url} does not have the expected checksum")
    return content


def _write_whole_file(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}.part")
    partial.write_bytes(content)
    partial.replace(path)


def _dataset_file(path: Path) -> bytes:
    if not path.is_file():
        raise RuntimeError(f"{path} is missing; pass download=True to fetch the dataset")
    return path.read_bytes()


class MNIST(_LabelledImages):
    """Reads torchvision's files and gives Pillow images, where MindSpore's dataset is a pipeline of arrays."""

    mirrors = ("https://ossci-datasets.s3.amazonaws.com/mnist/",)
    resources = (
        ("train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"),
        ("train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"),
        ("t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"),
        ("t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"),
    )
    classes: ClassVar[list[str]] = [
        "0 - zero",
        "1 - one",
        "2 - two",
        "3 - three",
        "4 - four",
        "5 - five",
        "6 - six",
        "7 - seven",
        "8 - eight",
        "9 - nine",
    ]

    def __init__(
        self, root: Any, train: bool = True, transform: Any = None, target_transform: Any = None, download: bool = False
    ) -> None:
        super().__init__(root, transform, target_transform)
        self.train = train
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}
        for name, md5 in self.resources if download else ():
            path = Path(self.raw_folder, name.removesuffix(".gz"))
            if not path.is_file():
                _write_whole_file(path, gzip.decompress(_checked_download(self.mirrors[0] + name, md5)))
        part = "train" if train else "t10k"
        self.data = Tensor(self._read(f"{part}-images-idx3-ubyte").copy())
        self.targets = Tensor(self._read(f"{part}-labels-idx1-ubyte").astype(np.int64))

    @property
    def raw_folder(self) -> str:
        return os.path.join(self.root, type(self).__name__, "raw")

    def _read(self, name: str) -> Any:
        """An IDX file: the fourth byte is the rank, then come the sizes, then the values."""
        content = _dataset_file(Path(self.raw_folder, name))
        shape = np.frombuffer(content, ">u4", content[3], 4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        return self._transformed(Image.fromarray(self.data[index].asnumpy()), int(self.targets[index]))

    def __len__(self) -> int:
        return len(self.data)


class FashionMNIST(MNIST):
    """MindSpore's ready-made datasets are pipelines. This one is indexed, and gives Pillow's images."""

    mirrors = ("http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",)
    resources = (
        ("train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"),
        ("train-labels-idx1-ubyte.gz", "25c81989df183df01b3e8a0aad5dffbe"),
        ("t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"),
        ("t10k-labels-idx1-ubyte.gz", "bb300cfdad3c16e7a12a480ee83cd310"),
    )
    classes: ClassVar[list[str]] = [
        "T-shirt/top",
        "Trouser",
        "Pullover",
        "Dress",
        "Coat",
        "Sandal",
        "Shirt",
        "Sneaker",
        "Bag",
        "Ankle boot",
    ]


class _ArrayUnpickler(pickle.Unpickler):
    """Builds arrays and plain values, and runs nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        is_array = module.partition(".")[0] == "numpy" and name in ("ndarray", "dtype", "_reconstruct", "_frombuffer")
        if not is_array and (module, name) != ("_codecs", "encode"):
            raise pickle.UnpicklingError(f"a dataset's file must not refer to {module}.{name}")
        return super().find_class(module, name)


class CIFAR10(_LabelledImages):
    """Reads torchvision's pickled batches, where MindSpore's dataset wants the binary edition."""

    url = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
    tgz_md5 = "c58f30108f718f92721af3b95e74349a"
    base_folder = "cifar-10-batches-py"
    _train_files: tuple[str, ...] = tuple(f"data_batch_{number}" for number in range(1, 6))
    _test_file, _meta_file, _label = "test_batch", "batches.meta", "label"

    def __init__(
        self, root: Any, train: bool = True, transform: Any = None, target_transform: Any = None, download: bool = False
    ) -> None:
        super().__init__(root, transform, target_transform)
        self.train = train
        if download:
            self.download()
        batches = [self._read(name) for name in (self._train_files if train else [self._test_file])]
        self.data = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        self.targets = [target for batch in batches for target in batch[f"{self._label}s"]]
        self.classes = self._read(self._meta_file)[f"{self._label}_names"]
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}

    def download(self) -> None:
        names = [f"{self.base_folder}/{name}" for name in (*self._train_files, self._test_file, self._meta_file)]
        if all(Path(self.root, name).is_file() for name in names):
            return
        with tarfile.open(fileobj=io.BytesIO(_checked_download(self.url, self.tgz_md5))) as archive:
            for member in archive:
                if member.name in names and (file := archive.extractfile(member)):
                    _write_whole_file(Path(self.root, member.name), file.read())

    def _read(self, name: str) -> Any:
        content = _dataset_file(Path(self.root, self.base_folder, name))
        return _ArrayUnpickler(io.BytesIO(content), encoding="latin1").load()

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        return self._transformed(Image.fromarray(self.data[index]), self.targets[index])

    def __len__(self) -> int:
        return len(self.data)


class CIFAR100(CIFAR10):
    """MindSpore's ready-made datasets are pipelines. This one is indexed, and gives Pillow's images."""

    url = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
    tgz_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    base_folder = "cifar-100-python"
    _train_files = ("train",)
    _test_file, _meta_file, _label = "test", "meta", "fine_label"


class FakeData(_LabelledImages):
    """Images of noise. An index always gives the same one."""

    def __init__(
        self,
        size: int = 1000,
        image_size: Any = (3, 224, 224),
        num_classes: int = 10,
        transform: Any = None,
        target_transform: Any = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(None, transform, target_transform)
        self.size, self.image_size, self.num_classes, self.random_offset = size, image_size, num_classes, random_offset

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        draws = np.random.default_rng(range(self.size)[index] + self.random_offset)
        pixels = np.moveaxis(draws.integers(256, size=self.image_size, dtype=np.uint8), 0, -1)
        image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
        return self._transformed(image, int(draws.integers(self.num_classes)))

    def __len__(self) -> int:
        return self.size
