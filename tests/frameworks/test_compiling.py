"""MindSpore's own tools on converted models: `ms.jit`, optimisers, checkpoints and MindIR."""

import mindspore as ms
import numpy as np
import pytest

from tests.helpers.converting import converted
from tests.helpers.isolation import without_torch
from tests.helpers.programs import X, loaded

MODEL = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential()
            for place in range(2):
                block = nn.Sequential(nn.Linear(4, 4, bias=False), nn.BatchNorm1d(4, eps=0.1), nn.Tanh())
                self.body.add_module(f"block/{place}", block)
            self.heads = nn.ModuleDict()
            self.heads["a"], self.heads["b"] = nn.Linear(4, 2), nn.Linear(4, 2)
            self.first = nn.LayerNorm(4, bias=False)
            self.register_buffer("shift", torch.randn(4))

        def forward(self, x):
            x = self.body(self.first(x) * self.shift)
            return self.heads["a"](x) * self.heads["b"](x)

    def build():
        net = nn.Sequential()
        net.add_module("inner", Net())
        for block in net[0].body:
            block.extra = nn.Linear(4, 4)
        return net

    SGD, Adam, AdamW, RMSprop = torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW, torch.optim.RMSprop
    OneCycleLR = torch.optim.lr_scheduler.OneCycleLR
"""


@pytest.fixture(scope="module")
def port():
    result = converted(MODEL)
    assert not result.diagnostics
    return result.code, result.support


def stepper(net, optimizer):
    def forward(x):
        return (net(x) - 1).square().mean()

    with_gradients = ms.value_and_grad(forward, None, optimizer.parameters)

    def step(x):
        loss, gradients = with_gradients(x)
        optimizer(gradients)
        return loss

    return step


@without_torch
def test_mindspores_checkpoint_holds_the_whole_state(port, tmp_path):
    with loaded(*port) as module:
        net, other, x = module.build(), module.build(), ms.Tensor(X)
        stepper(net, ms.nn.SGD(net.trainable_params(), 0.1))(x)
        ms.save_checkpoint(net, str(tmp_path / "net.ckpt"))
        saved = ms.load_checkpoint(str(tmp_path / "net.ckpt"))
        assert len(saved) == len(net.state_dict())
        assert ms.load_param_into_net(other, saved) == ([], [])
        np.testing.assert_array_equal(other.set_train(False)(x).asnumpy(), net.set_train(False)(x).asnumpy())
        ms.export(net, x, file_name=str(tmp_path / "net"), file_format="MINDIR")
        reloaded = ms.nn.GraphCell(ms.load(str(tmp_path / "net.mindir")))
        np.testing.assert_allclose(reloaded(x * 2).asnumpy(), net(x * 2).asnumpy(), 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        ("Adam", {"weight_decay": 0.1, "maximize": True, "eps": 1e-3}),
        ("AdamW", {"weight_decay": 0.3, "eps": 1e-3}),  # or rounding noise would take whole steps
    ],
)
@without_torch
def test_a_jitted_step_follows_the_eager_one_and_its_schedule(port, name, options):
    with loaded(*port) as module:
        ms.set_seed(0)
        nets, ends, x = [module.build(), module.build()], [], ms.Tensor(X)
        nets[1].load_state_dict(nets[0].state_dict())
        for net, compile_ in zip(nets, (lambda step: step, ms.jit), strict=True):
            optimizer = getattr(module, name)(net.trainable_params(), 0.01, **options)
            schedule, step = module.OneCycleLR(optimizer, 0.05, 10), stepper(net, optimizer)
            step(x)
            compiled = compile_(step)
            for take in (compiled, compiled, step, compiled, compiled):
                schedule.step()
                take(x)
            ends.append({key: value.asnumpy() for key, value in net.state_dict().items()})
        for key, want in ends[0].items():
            if "extra" not in key:  # compiled code cannot tell that a weight is unused, and decays it
                np.testing.assert_allclose(ends[1][key], want, 1e-2, 1e-3, err_msg=key)


@without_torch
def test_another_optimiser_says_that_it_does_not_compile(port):
    with loaded(*port) as module:
        net = module.build()
        with pytest.raises(NotImplementedError, match="RMSprop cannot be compiled"):
            ms.jit(stepper(net, module.RMSprop(net.trainable_params())))(ms.Tensor(X))


@without_torch
def test_a_weight_that_is_thawed_later_is_not_silently_left(port):
    with loaded(*port) as module:
        net = module.build()
        weights = net.trainable_params()
        weights[0].requires_grad = False
        step = stepper(net, module.SGD(weights, 0.1))
        step(ms.Tensor(X))
        weights[0].requires_grad = True
        with pytest.raises(RuntimeError, match="value_and_grad again"):
            step(ms.Tensor(X))
