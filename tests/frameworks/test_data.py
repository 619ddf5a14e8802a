"""Loaders against PyTorch's; torchvision's twins against Pillow and NumPy, on generated files."""

import gzip
import hashlib
import os
import pickle
import random
import struct
import tarfile

import mindspore as ms
import numpy as np
import pytest
from PIL import Image, ImageEnhance

from tests.helpers.converting import converted
from tests.helpers.isolation import without_torch
from tests.helpers.programs import assert_same, loaded
from tests.helpers.scripts import run_script
from transform import convert_tree

LOADING = "import random\nimport numpy as np\nimport torch\nfrom torch.utils.data import *\n"
PIXELS = np.random.default_rng(0).integers(256, size=(6, 9, 3), dtype=np.uint8)
PICTURE = Image.fromarray(PIXELS)


def test_workers_share_a_stream_as_pytorchs_do():
    source = """
        class Span(IterableDataset):
            start, step = 0, 1
            def __iter__(self):
                return iter(range(self.start, 9, self.step))

        def take_share(number):
            info = get_worker_info()
            info.dataset.start, info.dataset.step = number, info.num_workers

        def main(x):
            span = Span()
            return list(DataLoader(span, 2, num_workers=2, worker_init_fn=take_share)), span.step, get_worker_info()
    """
    assert_same(source, LOADING)


def load_twins():
    """What each name becomes in converted code. The classes are new, so a test may change them."""
    names = {
        "torch": "manual_seed",
        "torch.utils.data": "DataLoader DistributedSampler random_split",
        "torchvision.datasets": "CIFAR10 CIFAR100 FashionMNIST ImageFolder MNIST",
        "torchvision.utils": "save_image",
        "torchvision.transforms": "CenterCrop ColorJitter Grayscale Normalize Pad RandomCrop RandomHorizontalFlip "
        "RandomResizedCrop RandomRotation RandomVerticalFlip Resize ToPILImage ToTensor",
    }
    lines = "".join(f"    {name} = {module}.{name}\n" for module, text in names.items() for name in text.split())
    result = converted(f"class Twins:\n{lines}", "import torch\nimport torchvision\n")
    assert not result.diagnostics
    with loaded(result.code, result.support) as module:
        return module.Twins


@without_torch
def test_shuffles_follow_the_seed_and_change_with_the_epoch():
    twins = load_twins()

    def run(seed):
        twins.manual_seed(seed)
        loader = twins.DataLoader(range(30), 30, shuffle=True, num_workers=2, worker_init_fn=np.random.seed)
        return [next(iter(loader)).tolist() for _ in range(2)] + [twins.random_split(range(30), [30, 0])[0].indices]

    first = run(1)
    assert first == run(1) != run(2)
    assert first[0] != first[1]
    assert sorted(first[0]) == list(range(30))


@without_torch
def test_workers_leave_the_programs_random_numbers_alone():
    twins = load_twins()
    np.random.seed(5)
    drawn = list(twins.DataLoader(range(4), num_workers=2, collate_fn=lambda _: np.random.rand()))
    assert len(set(drawn)) == 4
    assert np.random.rand() == np.random.RandomState(5).rand()


@without_torch
def test_manual_seed_leaves_pythons_random_numbers_alone():
    random.seed(5)
    load_twins().manual_seed(1)
    assert random.random() == random.Random(5).random()


@without_torch
def test_ranks_cover_the_dataset():
    twins = load_twins()
    samplers = [twins.DistributedSampler(range(21), 2, rank) for rank in (0, 1)]
    first, second = map(list, samplers)
    assert (len(first), len(second), {*first, *second}) == (11, 11, set(range(21)))
    samplers[0].set_epoch(1)
    assert list(samplers[0]) != first
    assert list(twins.DistributedSampler(range(3), shuffle=False)) == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "arguments", "want", "tensor_error"),
    [
        ("Resize", [4], PICTURE.resize((6, 4), Image.BILINEAR), 1),
        ("CenterCrop", [(2, 5)], PIXELS[2:4, 2:7], 0),
        ("Pad", [(1, 2), 0, "reflect"], np.pad(PIXELS, [(2, 2), (1, 1), (0, 0)], "reflect"), 0),
        ("RandomCrop", [(8, 11), 1], np.pad(PIXELS, [(1, 1), (1, 1), (0, 0)]), 0),
        ("RandomResizedCrop", [(6, 6), (5, 6), (1, 1)], PIXELS[:, 1:7], 0),
        ("RandomHorizontalFlip", [1], PIXELS[:, ::-1], 0),
        ("RandomVerticalFlip", [1], PIXELS[::-1], 0),
        ("RandomVerticalFlip", [0], PIXELS, 0),
        ("Grayscale", [], PICTURE.convert("L"), 1),
        ("ColorJitter", [(1.5, 1.5)], ImageEnhance.Brightness(PICTURE).enhance(1.5), 1),
        ("RandomRotation", [(180, 180)], np.rot90(PIXELS, 2), 0),
    ],
)
@without_torch
def test_transforms_of_pictures_and_of_byte_tensors(name, arguments, want, tensor_error):
    twins = load_twins()
    change, want = getattr(twins, name)(*arguments), np.atleast_3d(want)
    np.testing.assert_array_equal(np.atleast_3d(change(PICTURE)), want)
    tensor = ms.Tensor(PIXELS.transpose(2, 0, 1).copy())
    got = change(tensor).asnumpy().transpose(1, 2, 0)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert np.abs(got.astype(int) - want).max() <= tensor_error


@without_torch
def test_a_third_of_a_turn_of_hue_swaps_the_channels():
    twins = load_twins()
    jitter, tensor = twins.ColorJitter(hue=(1 / 3, 1 / 3)), twins.ToTensor()(PICTURE)
    np.testing.assert_allclose(jitter(tensor).asnumpy(), np.roll(tensor.asnumpy(), 1, 0), atol=1e-5)
    assert jitter(Image.new("RGB", (1, 1), "red")).getpixel((0, 0)) == (0, 255, 0)


@without_torch
def test_pictures_become_tensors_and_files(tmp_path):
    twins = load_twins()
    tensor = twins.ToTensor()(PICTURE)
    normal = twins.Normalize([0.1, 0.2, 0.3], [2, 3, 4])(tensor).asnumpy()
    assert normal.dtype == np.float32
    np.testing.assert_allclose(normal.transpose(1, 2, 0), (PIXELS / 255 - [0.1, 0.2, 0.3]) / [2, 3, 4], atol=1e-6)
    np.testing.assert_array_equal(twins.ToPILImage()(PIXELS), PIXELS)
    twins.save_image([tensor] * 3, tmp_path / "grid.png", nrow=2, padding=1)
    cell = np.pad(PIXELS, [(1, 0), (1, 0), (0, 0)])
    want = np.pad(np.vstack([np.hstack([cell, cell]), np.hstack([cell, 0 * cell])]), [(0, 1), (0, 1), (0, 0)])
    np.testing.assert_array_equal(Image.open(tmp_path / "grid.png"), want)


@without_torch
def test_image_folder(tmp_path):
    twins = load_twins()
    for name in ("dog/b.PNG", "dog/deep/a.png", "cat/z.bmp"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        PICTURE.convert("L").save(tmp_path / name)
    (tmp_path / "cat/notes.txt").touch()
    folder = twins.ImageFolder(tmp_path)
    assert [(os.path.basename(path), n) for path, n in folder.imgs] == [("z.bmp", 0), ("b.PNG", 1), ("a.png", 1)]
    assert (folder.classes, folder[0][0].mode) == (["cat", "dog"], "RGB")
    (tmp_path / "empty").mkdir()
    with pytest.raises(FileNotFoundError, match="class empty"):
        twins.ImageFolder(tmp_path)


def idx_files(images, labels):
    for part in ("train", "t10k"):
        yield f"{part}-images-idx3-ubyte", struct.pack(">4I", 2051, *images.shape) + images.tobytes()
        yield f"{part}-labels-idx1-ubyte", struct.pack(">2I", 2049, len(labels)) + bytes(labels)


@pytest.mark.parametrize("name", ["MNIST", "FashionMNIST"])
@without_torch
def test_mnist_is_fetched_once_and_checked(tmp_path, name):
    twins = load_twins()
    dataset, sums = getattr(twins, name), []
    for file, content in idx_files(PIXELS, range(6)):
        packed = gzip.compress(content)
        (tmp_path / f"{file}.gz").write_bytes(packed)
        sums.append((f"{file}.gz", hashlib.md5(packed).hexdigest()))
    dataset.mirrors = [f"{tmp_path.as_uri()}/"]
    with pytest.raises(RuntimeError, match="download=True"):
        dataset(tmp_path)
    with pytest.raises(RuntimeError, match="checksum"):
        dataset(tmp_path, download=True)
    dataset.resources = sums
    dataset(tmp_path, download=True)
    assert (tmp_path / name / "raw/t10k-images-idx3-ubyte").is_file()
    (tmp_path / sums[0][0]).unlink()
    image, label = dataset(tmp_path, download=True)[4]
    assert (np.array_equal(image, PIXELS[4]), label) == (True, 4)


@pytest.mark.parametrize(
    ("name", "files", "key"),
    [
        ("CIFAR10", [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch", "batches.meta"], "label"),
        ("CIFAR100", ["train", "test", "meta"], "fine_label"),
    ],
)
@without_torch
def test_cifar(tmp_path, name, files, key):
    twins = load_twins()
    dataset, rows = getattr(twins, name), np.random.default_rng(1).integers(256, size=(2, 3072), dtype=np.uint8)
    batch, packed = tmp_path / "batch", tmp_path / "all.tar.gz"
    batch.write_bytes(pickle.dumps({"data": rows, f"{key}s": [1, 0], f"{key}_names": ["a", "b"]}, 2))
    with tarfile.open(packed, "w:gz") as archive:
        for file in files:
            archive.add(batch, f"{dataset.base_folder}/{file}")
    dataset.url = packed.as_uri()
    dataset.tgz_md5 = hashlib.md5(packed.read_bytes()).hexdigest()
    assert len(dataset(tmp_path, download=True)) == 2 * (len(files) - 2)
    packed.unlink()
    test = dataset(tmp_path, train=False, download=True)
    assert (test.targets, test.classes) == ([1, 0], ["a", "b"])
    np.testing.assert_array_equal(test[1][0], np.dstack(rows[1].reshape(3, 32, 32)))
    (tmp_path / dataset.base_folder / files[0]).write_bytes(pickle.dumps(print))
    with pytest.raises(pickle.UnpicklingError, match="print"):
        dataset(tmp_path)


SCRIPT = """\
import torch
import torch.nn.functional as F
from torchvision import datasets, transforms

torch.manual_seed(0)
steps = transforms.Compose([transforms.RandomHorizontalFlip(), transforms.ToTensor(), transforms.Normalize(0.1, 0.3)])
loader = torch.utils.data.DataLoader(datasets.MNIST(".", transform=steps), 8, shuffle=True, num_workers=2)
model = torch.nn.Linear(16, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for epoch in range(5):
    for images, labels in loader:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(images.flatten(1)), labels)
        loss.backward()
        optimizer.step()
        print(loss.item())
"""


def test_a_script_learns_from_files_without_pytorch(tmp_path):
    labels = [0, 1, 2, 3] * 4
    (tmp_path / "MNIST/raw").mkdir(parents=True)
    for file, content in idx_files((np.eye(4, dtype=np.uint8) * 255)[labels, :, None].repeat(4, 2), labels):
        (tmp_path / "MNIST/raw" / file).write_bytes(content)
    (tmp_path / "train.py").write_text(SCRIPT)
    assert convert_tree(tmp_path / "train.py", tmp_path / "out").exit_code == 0
    losses = np.array(run_script("out/train.py", cwd=tmp_path, without_torch=True).split(), float)
    assert len(losses) == 10
    assert losses[-1] < losses[0] / 4
