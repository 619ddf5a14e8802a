"""Converted code saves, resumes and downloads."""

import io
import pickle
import zipfile

import mindspore as ms
import numpy as np
import pytest

from tests.helpers.checkpoints import ported
from tests.helpers.isolation import without_torch
from tests.helpers.programs import X, assert_same


@without_torch
def test_whole_model_needs_consent(tmp_path):
    with ported() as port:
        import dill  # noqa: F401 (it changes Python's pickler, and MindSpore may import it)

        model = port.Net().set_train(False)
        want = model(ms.Tensor(X)).asnumpy()
        port.save(model, tmp_path / "model.pt")
        with port.safe_globals([port.Net]):
            allowed = port.load(tmp_path / "model.pt")
        with pytest.raises(pickle.UnpicklingError, match=r"converted\.Net"):
            port.load(tmp_path / "model.pt")
        for copy in (allowed, port.load(tmp_path / "model.pt", weights_only=False)):
            assert copy.head.weight is copy.table.weight and not copy.training
            assert list(copy.state_dict()) == list(model.state_dict())
            np.testing.assert_array_equal(copy(ms.Tensor(X)).asnumpy(), want)
            gradients = ms.grad(lambda x, copy=copy: copy(x).sum(), None, copy.trainable_params())(ms.Tensor(X))
            assert gradients[0].asnumpy().any()


@without_torch
def test_newer_format_is_refused():
    with ported() as port:
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("archive/data.pkl", pickle.dumps(1))
            archive.writestr("archive/mindport_format", "2")
        with pytest.raises(RuntimeError, match="newer mindport"):
            port.load(io.BytesIO(file.getvalue()))


@without_torch
def test_failed_save_keeps_the_old_file(tmp_path):
    with ported() as port:
        port.save(1, tmp_path / "a.pt")
        with pytest.raises(pickle.PicklingError):
            port.save(lambda: 2, tmp_path / "a.pt")
        assert [port.load(path) for path in tmp_path.iterdir()] == [1]


@without_torch
def test_download_checks_its_hash(tmp_path):
    with ported() as port:
        port.save(1, tmp_path / "w-00000000.pth")
        with pytest.raises(RuntimeError, match="hash"):
            port.from_url((tmp_path / "w-00000000.pth").as_uri(), tmp_path / "cache", check_hash=True)
        assert list((tmp_path / "cache").iterdir()) == []


def test_resuming_gives_the_losses_of_an_unbroken_run():
    assert_same("""
        import io

        def start():
            model = nn.Sequential(nn.Linear(4, 3, bias=False), nn.BatchNorm1d(3))
            model[0].weight.data.copy_(torch.arange(12.0).reshape(3, 4).sin())
            optimizer = torch.optim.Adam(model.parameters(), 0.1)
            return model, optimizer, torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 4], 0.5)

        def train(x, model, optimizer, scheduler):
            losses = []
            for _ in range(3):
                optimizer.zero_grad()
                loss = F.mse_loss(model(x), x[:, :3])
                loss.backward()
                optimizer.step()
                scheduler.step()
                losses.append(loss.item())
            return np.array(losses)

        def main(x):
            parts, file = start(), io.BytesIO()
            train(x, *parts)
            torch.save([part.state_dict() for part in parts], file)
            unbroken = train(x, *parts)
            parts = start()
            for part, state in zip(parts, torch.load(io.BytesIO(file.getvalue()))):
                part.load_state_dict(state)
            resumed = train(x, *parts)
            assert (resumed == unbroken).all()
            return resumed, parts[0][1].running_mean
    """)
