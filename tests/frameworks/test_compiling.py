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
        ms.jit(stepper(net, optimizer := module.AdamW(net.trainable_params())))(x)
        assert optimizer.state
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


@without_torch
def test_a_step_compiles_in_a_program_that_records_gradients():
    result = converted("""
        layer, AdamW = nn.Linear(4, 2), torch.optim.AdamW

        def differentiate(loss):
            loss.backward()
    """)
    assert "record_gradients()" in result.code
    with loaded(result.code, result.support) as module:
        step = ms.jit(stepper(module.layer, module.AdamW(module.layer.trainable_params(), 0.01)))
        first, second = (step(ms.Tensor(X)).item() for _ in range(2))
        assert second < first


BRANCHES = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b, self.idle, self.zero = (nn.Parameter(torch.ones(4) * n) for n in range(1, 5))
            self.more = nn.ParameterList([nn.Parameter(torch.ones(4))])

        def forward(self, x, first):
            return (x * (self.a if first else self.b) + self.more[0]).square().mean() + (self.zero * 0).sum()

    SGD, Adam, AdamW = torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW
"""


@pytest.mark.parametrize("part", ["step", "gradients", "forward"])
@pytest.mark.parametrize(("name", "options"), [("SGD", {"momentum": 0.9}), ("Adam", {}), ("AdamW", {})])
@without_torch
def test_compiled_code_moves_just_the_weights_that_it_uses(name, options, part):
    def trained(compiled):
        net = module.Net()
        optimizer = getattr(module, name)(net.trainable_params(), 0.1, weight_decay=0.5, **options)

        def wrapped(kind, function):
            return ms.jit(function) if kind == compiled else function

        def forward(x, first):
            return net(x, first)

        with_gradients = ms.value_and_grad(wrapped("forward", forward), None, optimizer.parameters)

        def gradients(x, first):
            return with_gradients(x, first)[1]

        gradients_of = wrapped("gradients", gradients)

        def step(x, first):
            optimizer(gradients_of(x, first))

        take = wrapped("step", step)
        for first in (True, True, False, True, False):
            take(ms.Tensor(X), first)
        return np.stack([weight.asnumpy() for weight in net.trainable_params()])

    result = converted(BRANCHES)
    with loaded(result.code, result.support) as module:
        want = trained(None)
        assert (want[2] == 3).all() and (want[3] < 4).all()
        np.testing.assert_allclose(trained(part), want, 1e-4, 1e-5)


HOOKED = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = {container}
            self.handle = self.layers[{key}].{register}

        def forward(self, x):
            return self.layers[{key}](x)
"""


@pytest.mark.parametrize(
    ("container", "key", "register"),
    [
        ("nn.Sequential(nn.ReLU())", 0, "register_forward_hook(lambda layer, inputs, output: output + 1)"),
        ("nn.ModuleList([nn.ReLU()])", 0, "register_forward_pre_hook(lambda layer, inputs: -inputs[0])"),
        ("nn.ModuleDict({'a': nn.ReLU()})", "'a'", "register_full_backward_hook(lambda layer, given, got: None)"),
    ],
)
@without_torch
def test_a_hook_is_never_skipped(container, key, register):
    result = converted(HOOKED.format(container=container, key=key, register=register))
    with loaded(result.code, result.support) as module:
        net = module.Net()

        def forward(x):
            return net(x)

        with pytest.raises(NotImplementedError, match="ReLU with a hook"):
            ms.jit(forward)(ms.Tensor(X))
        net.handle.remove()
        np.testing.assert_array_equal(ms.jit(forward)(ms.Tensor(X)).asnumpy(), np.maximum(X, 0))


@pytest.mark.parametrize(
    ("expression", "refusal"),
    [
        ("[isinstance(t, torch.FloatTensor) for t in (x, x.long(), x.double(), 1.5, [x])]", None),
        ("[isinstance(t, KINDS) for t in (x, x.long(), x.double(), x > 0)]", None),
        ("[torch.finfo(torch.bfloat16).max, torch.finfo(x.dtype).min]", None),
        ("[(x.double() * 9).clamp(0, 0.999999999999).max() < 1]", None),
        ("[(x.double() * 9).clamp(max=1 - 1e-12).max() < 1]", "may have rounded"),
        ("[x.double().clamp_min(1e-300).min() > 0]", "may have rounded"),
        ("[F.hardtanh(x.double() * 9, -1, 1 - 1e-12).max() < 1]", "may have rounded"),
        ("[torch.finfo(torch.float64).tiny > 0]", "finfo of float64"),
    ],
)
@without_torch
def test_the_compiler_gives_the_eager_answer_or_refuses(expression, refusal):
    result = converted(f"KINDS = torch.LongTensor, torch.BoolTensor\ndef main(x):\n    return {expression}\n")
    with loaded(result.code, result.support) as module:
        if refusal:
            with pytest.raises(NotImplementedError, match=refusal):
                ms.jit(module.main)(ms.Tensor(X))
        else:
            assert ms.jit(module.main)(ms.Tensor(X)) == module.main(ms.Tensor(X))


@pytest.mark.parametrize(
    "filling",
    [
        "self.a, self.b = nn.ModuleList(), nn.ModuleList([])\n"
        "        self.a.append(new())\n        self.b.extend([new()])",
        "self.a = nn.ModuleList()\n        for _ in range(2):\n"
        "            self.a.append(nn.ModuleList())\n            self.a[-1].append(new())",
    ],
)
@without_torch
def test_lists_that_are_filled_late_get_names_of_their_own(filling):
    head = "def new():\n    return nn.Linear(4, 4)\nclass Net(nn.Module):\n    def __init__(self):\n"
    result = converted(f"{head}        super().__init__()\n        {filling}\n")
    with loaded(result.code, result.support) as module:
        net = module.Net()
        assert [weight.name for weight in net.trainable_params()] == list(net.state_dict())
