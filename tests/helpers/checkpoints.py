"""What converted code does with checkpoints, where PyTorch is absent."""

import functools

import mindspore as ms
import numpy as np
import pytest

from tests.helpers.converting import converted
from tests.helpers.isolation import without_torch
from tests.helpers.programs import X, loaded
from transform.harness.frameworks import adapter_for

MODEL = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Dropout(0.0), nn.LayerNorm(4))
        self.rnn = nn.LSTM(4, 4)
        self.attend = nn.TransformerEncoderLayer(4, 2, 8, 0.0)
        self.table = nn.Embedding(5, 4)
        self.head = nn.Linear(4, 5)
        self.head.weight = self.table.weight
        self.register_buffer("shift", torch.rand(5))

    def forward(self, x):
        return self.head(self.attend(self.rnn(self.body(x).unsqueeze(1))[0])) + self.shift

save, load, safe_globals, from_url = torch.save, torch.load, torch.serialization.safe_globals, torch.hub.load_state_dict_from_url
"""  # noqa: E501


@functools.cache
def _conversion():
    return converted(MODEL)


def ported():
    return loaded(_conversion().code, _conversion().support)


def described(framework, value):
    """The value, free of the framework's classes."""
    if isinstance(value, framework.tensor_class):
        return framework.dtype_name(value.dtype), tuple(value.shape), framework.plain_array(value).tolist()
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype.name, value.tolist()
    if isinstance(value, dict):
        return {key: described(framework, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(described(framework, item) for item in value)
    return framework.dtype_name(value) or value


@without_torch
def load_and_save(source, copy):
    """Describes what the source holds, and what the copy then does. The source has a `tied` pair and a `weight`."""
    with ported() as port:
        got = port.load(source)
        assert got["tied"][0] is got["tied"][1]
        assert isinstance(got["weight"], ms.Parameter) and not got["weight"].requires_grad
        port.save(got, copy)
        return [described(adapter_for("mindspore"), contents) for contents in (got, port.load(str(copy)))]


@without_torch
def output_with_weights(path, key=None, native=False):
    """What the converted model gives for X. `native` reads the file with MindSpore's own reader."""
    with ported() as port:
        state = ms.load_checkpoint(str(path), format="safetensors") if native else port.load(path)
        state = state[key] if key else state
        model = port.Net().set_train(False)
        assert set(state) == set(model.state_dict())
        model.load_state_dict(state)
        return model(ms.Tensor(X)).asnumpy()


@without_torch
def assert_refused(path, error, message, **options):
    with ported() as port, pytest.raises(error, match=message):
        port.load(path, **options)
