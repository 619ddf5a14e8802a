"""In-place writes: plain where nothing can see them, and real where something can."""

import pytest

from tests.helpers.converting import converted, program
from tests.helpers.isolation import without_torch
from tests.helpers.programs import assert_same, loaded
from tests.helpers.scripts import assert_prints_same

SEEN = {
    "through an alias": "y = x * 2\nz = y\ny += 1\nreturn z",
    "through a cast that does nothing": "y = x * 2\nz = y.float()\nz += 1\nw = y.to(x.dtype)\nw *= 2\nreturn y",
    "by an initialiser": "y = x / x.sum()\nz = y.reshape(-1)\nnn.init.constant_(y, 3)\nreturn z[:4] * x",
    "by the caller": "def bump(t):\n    t *= 3\nbump(x)\nreturn x",
    "through a list": "parts = [x * 1, x * 2]\nfor part in parts:\n    part -= 1\nreturn parts[1]",
    "by a method": "y = x * 2\nz = y\ny.clamp_(min=0).mul_(3)\nreturn z",
    "in the next round of a loop": "y = x * 1\nz = y\nfor _ in range(2):\n    x = x + z\n    y += 1\nreturn x",
    "by an in-place function": "y = x * 2\nreturn y + F.relu(y, inplace=True)",
    "by an in-place layer": "y = x * 2\nz = nn.ReLU(inplace=True)(y)\nreturn y + z",
    "by the first layer of a chain": "return nn.Sequential(nn.ReLU(True), nn.Tanh())(x) + x",
    "by index": "y = x * 2\ny[:, 1].mul_(3)\ny[0].zero_()\nreturn y",
    "as a whole": "y, z = x * 1, x * 2\nw = y\ny[...] = z\nz[0] = 0\nreturn w + z",
    "behind the gradient's back": "y = x * 2\ny.data.clamp_(-1, 1)\nreturn y * x",
    "without a gradient": "y = x * 2\nwith torch.no_grad():\n    y += 1\nreturn y * x",
    "through a flat view": "y = x * 2\nflat = y.view(-1)\nflat[0] = x[1, 1]\nreturn y",
    "by the views of the target": "y = x * 2\na, b = y.narrow(1, 0, 2), y.T\ny.mul_(2)\nreturn b.T + a.sum()",
    "through a view that would be a copy": "y = x[None] * 2\ny.flatten(1).add_(x.sum())\nreturn y[0]",
    "through a view in a table": "y = x * 2\nheld = {'t': y.T}\nheld['t'][0] *= x[0, 0]\nreturn y",
    "through a view that is handed to a writer": "def bump(t):\n    t *= t.sum()\ny = x * 2\nbump(y.T)\nreturn y",
    "not through a copy that was picked": "y = x * 2\nz = y[[0, 1]]\nz[0] = 0\nreturn y + z[0]",
    "by a weight that was made from it": "y = x.detach() * 2\nnn.Parameter(y.T).data.mul_(3)\nreturn y * x",
    "through an array": "y = x.detach() * 2\nnp.fill_diagonal(y[1:].numpy(), 7)\nreturn y * x",
    "by an array": "y = x.detach() * 2\nheld = y.T.numpy()\ny.add_(1)\nreturn torch.tensor(held).T * x",
    "and not by the gradient of a quotient": "y = x / x.sum()\ny.data.round_()\nreturn y * x",
    "by the gradient of a tanh": "y = torch.tanh(x)\ny.data.add_(1)\nreturn y",
    "by the gradient of an in-place ReLU": "y = x * 2\nF.relu(y, inplace=True)\ny.data.add_(1)\nreturn y",
    "through a cast of integers that does nothing": "n = x.long()\nm = n[1].long()\nn += 2\nreturn m * x",
    "through a cast of a mask that does nothing": "n = x > 0\nn[:, 0].bool().zero_()\nreturn n * x",
    "by what was detached from an attribute": (
        "import types\nbox, y = types.SimpleNamespace(), x * 2\nbox.t = y[None]\nz = box.t.detach()\n"
        "y[0] = x[1]\nreturn z[0] * y"
    ),
    "through the row at a NumPy integer": "y = x * 2\nrow = y[np.int64(1)]\nrow.fill_(2)\nreturn y",
    "by the row at a 0-d tensor": "y = x * 2\nrow = y[torch.tensor(1)]\ny.mul_(3)\nreturn row * x",
    "with no history for what was detached": "y = torch.ones(3, 4)\ny[0]\ny.data.mul_(x).add_(x)\nreturn y * x",
    "by out=": "y = torch.empty(3, 4)\ntorch.add(x.detach(), 1, out=y)\nreturn y * x",
}
UNSEEN = {
    "y = x * 2\ny += x\nreturn y": "y += x",
    "y = (x > 0).float()\ny += x\nreturn y": "y += x",
    "y = x * 2\nif x.ndim:\n    y += 1\nreturn y": "y += 1",
    "y = x * 2\ny.mul_(3)\nreturn y": "y = y.mul(",
    "return (x / 2).sigmoid_()": "(x / 2).sigmoid()",
    "y = F.relu(x * 2, inplace=True)\nreturn y": "ops.relu(x * 2)",
    "return nn.Sequential(nn.Softsign(), nn.ReLU(inplace=True))(x)": "nn.ReLU())",
}


@pytest.mark.parametrize("name", SEEN)
def test_write_that_is_seen(name):
    assert_same(program(SEEN[name]), gradient=True)


@pytest.mark.parametrize("lines", UNSEEN)
def test_write_that_is_not_seen_stays_plain(lines):
    code = assert_same(program(lines), gradient=True)
    assert UNSEEN[lines] in code
    assert "ms_support" not in code


def test_inverting_bytes_flips_each_bit():
    assert_same(program("keep = (x > 0).byte()\nreturn (~keep).float() + (~(keep & keep)).float() + ~(x > 0)"))


def test_parameter_made_in_forward_is_a_leaf():
    lines = "class Net(nn.Module):\n    def forward(self, x):\n        return nn.Parameter(x * 2) * x\nreturn Net()(x)"
    assert_same(program(lines), gradient=True)


BLOCK = """
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.act = nn.Softsign()
            self.relu = nn.ReLU(inplace=True)
        def forward(self, x):
            out = self.relu({})
            out = self.act(out)
            out += x
            return self.relu(out)
    def main(x):
        return Block()(x)
"""


@pytest.mark.parametrize(("argument", "layer"), [("self.act(x)", "nn.ReLU()"), ("x", "ms_support.ReLU(inplace=True)")])
def test_stored_layer_is_native_only_if_no_use_is_seen(argument, layer):
    assert layer in assert_same(BLOCK.format(argument), gradient=True)


def test_weight_reached_through_an_unknown_function_is_written():
    assert_same("""
        def main(x):
            layer = nn.Linear(4, 2, bias=False)
            weight = dict(layer.named_parameters()).get("weight").data
            weight.fill_(2)
            layer.weight.data -= 0.5
            return layer(x)
    """)


@without_torch
def test_initialised_weights_can_be_trained_by_mindspores_own_optimizer():
    import mindspore as ms

    source = "layer = nn.Linear(2, 2)\nnn.init.ones_(layer.weight)\nwith torch.no_grad():\n    layer.bias[:] = 1"
    result = converted(source)
    with loaded(result.code, result.support) as module:
        weights = module.layer.trainable_params()
    ms.nn.SGD(weights, 0.5)(tuple(ms.ops.ones_like(weight) for weight in weights))
    assert [float(weight.mean()) for weight in weights] == [0.5, 0.5]


def test_write_through_a_view_needs_no_mark_where_nothing_is_recorded():
    source = """
        @torch.no_grad()
        def shift(state):
            flat = state.view(-1)
            flat.add_(1)

        def main(x):
            state = torch.ones(3, 4)
            shift(state)
            return x * state
    """
    assert_same(source, gradient=True)


def test_write_through_a_cast_of_an_unknown_reaches_it():
    assert_same("""
        def main(x):
            weights = {"w": nn.Parameter(x * 1)}
            with torch.no_grad():
                for _ in range(3):
                    weights.get("w").copy_(weights["w"] + 1)
                    double(dict(weights).popitem()[1])
            return weights["w"] * 1

        def double(weight):
            same = weight.float()
            same.mul_(2)
    """)


@pytest.mark.parametrize(
    "update",
    [
        "for key, value in average.state_dict().items():\n        if 'tracked' not in key:\n            value *= 0.5",
        "for value in lookup(average):\n        value *= 0.5\n        value += 1",
        "for value in lookup(average):\n        globals()['halve'](value)",
    ],
)
def test_augmented_assignment_to_weights_of_unknown_origin(update):
    assert_same(f"""
def lookup(model):
    return vars(model).get("_parameters", vars(model).get("_params")).values()

def halve(value, factor=0.5):
    value *= factor

@torch.no_grad()
def update(average):
    {update}

def main(x):
    average = nn.LayerNorm(4)
    globals()["update"](average)
    return average(x)
""")


def test_deep_copies_have_memory_of_their_own():
    assert_same("""
        import copy

        class Counter(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("seen", torch.zeros(4))

            def forward(self, x):
                self.seen.add_(x[0].detach())
                return x

        def main(x):
            model = nn.Sequential(nn.BatchNorm1d(4), Counter())
            teacher, best, kept = copy.deepcopy(model), copy.deepcopy(model.state_dict()), copy.deepcopy([x, x])
            unseen = getattr(copy, "deep" + "copy")(model)
            model(x)
            x.mul_(2)
            copies = [*teacher.state_dict().values(), *best.values(), unseen[0].running_mean, *kept]
            return copies, kept[0] is kept[1], list(model.state_dict().values())
    """)


def test_weights_and_gradients_are_written_while_the_tape_records():
    assert_same("""
        def main(x):
            layer = nn.Linear(4, 4)
            for weight in layer.parameters():
                nn.init.constant_(weight, 0.5)
            optimizer = torch.optim.Adam(layer.parameters(), 0.1)
            for _ in range(3):
                optimizer.zero_grad()
                layer(x).pow(2).sum().backward()
                layer.weight.grad += 1
                optimizer.step()
                layer.weight.data[0] = 2
                layer.weight.data[1, 1:] *= 2
                layer.weight.data[2][1] = -1
                layer.weight.data[3].fill_(0.25)
                layer.weight[3, 2:].data.mul_(3)
                layer.weight.data[[0, 1]].zero_()
                layer.weight.data[layer.weight.data < 0] = 0
                alias = layer.weight.data
                alias.mul_(2)
                alias[alias > 3] = 3
                for weight in layer.parameters():
                    detached = weight.detach()
                    detached -= 0.125
                state = layer.state_dict()
                state["bias"] *= 0.5
                with torch.no_grad():
                    layer.bias[1] = 3
            return layer(x).detach(), layer.weight.grad
    """)


def test_write_reaches_the_array_that_a_tensor_was_made_from():
    assert_same(
        "def main(x):\n    return make()\n\n"
        + """@torch.no_grad()
def make():
    array = np.zeros(3, "float32")
    shared = torch.from_numpy(array)
    shared += 1
    return array"""
    )


def test_columns_of_an_unknown_are_written_and_picked():
    source = """
        def main(x):
            boxes = x.clone()
            boxes[:, 0::2].clamp_(min=0)
            boxes[..., 1].mul_(2)
            return boxes * x + x[x > 9].sum()
    """
    assert_same(source, gradient=True)


def test_buffers_are_written_where_they_are():
    lines = "norm = nn.BatchNorm1d(4)\nfor buffer in norm.buffers():\n    buffer.fill_(2)\nreturn norm.eval()(x)"
    assert_same(program(lines))


def test_tape_starts_before_a_block_that_ends_in_an_api_call():
    assert_same("""
        def main(x):
            layer = nn.LayerNorm(4)
            if len(x):
                hidden = layer(x)
                hidden.retain_grad()
            (hidden * x).sum().backward()
            return hidden.grad, layer.weight.grad
    """)


def test_gradients_accumulate_and_are_clipped_in_place():
    assert_same("""
        def main(x):
            weight = nn.Parameter(x[0])
            (weight * weight).sum().backward()
            held = weight.grad
            (weight * 3).sum().backward()
            nn.utils.clip_grad_norm_([weight], 1)
            return held
    """)


@pytest.mark.parametrize("shared", ["first.weight.data", "first.weight.data.t()", "torch.ones(32)[16:].view(4, 4)"])
def test_weights_that_share_memory_are_trained_together(shared):
    assert_same(f"""
        def main(x):
            first, second = nn.Linear(4, 4, bias=False), nn.Linear(4, 4, bias=False)
            nn.init.eye_(first.weight)
            optimizer = torch.optim.SGD([first.weight, second.weight], 0.01)
            second.weight.data = {shared}
            for _ in range(2):
                optimizer.zero_grad()
                second(first(x)).pow(2).sum().backward()
                optimizer.step()
            return first.weight.data, second.weight.data
    """)


def test_other_threads_record_too():
    assert_same("""
        from concurrent.futures import ThreadPoolExecutor

        def main(x):
            weight = nn.Parameter(x[0])
            with ThreadPoolExecutor(1) as pool:
                pool.submit(lambda: (weight * weight).sum().backward()).result()
            return weight.grad
    """)


CASTS = """\
import torch

def direct(x):
    return x.int()

def named(x):
    y = x.to(torch.int32)
    return y[:2]

def packed(x):
    return {"rows": [x.type_as(x)]}

class Tools:
    def flat(self, x):
        return x.flatten(1).int()
"""
CASTING = """\
import torch
from casts import Tools, direct, named, packed

whole = torch.arange(12, dtype=torch.int32).reshape(3, 4)
view = whole[1:]
kept = [direct(view), named(view), packed(view)["rows"][0], Tools().flat(view)]
whole.clamp_(5, 9)
print([one.tolist() for one in kept])
"""


def test_write_reaches_a_cast_that_another_file_has_made(tmp_path):
    assert_prints_same(tmp_path, {"casts.py": CASTS, "main.py": CASTING}, "main.py")


@pytest.mark.parametrize("write", ["y.data.mul_(-0.5)", "y.detach().numpy()[...] *= -0.5", "pass"])
@pytest.mark.parametrize("other", ["h.view(-1)", "x * 0"])
def test_a_gradient_that_reads_the_result_sees_a_later_write_to_its_memory(other, write):
    source = f"""
        def activated(x, activate):
            h = x + 0.1
            other = {other}
            y = activate(h)
            {write}
            return y * x + other.sum()

        def main(x):
            methods = [lambda h: h.relu_(), lambda h: h.sigmoid_(), lambda h: h.tanh_(), lambda h: h.exp_()]
            functions = [F.selu_, nn.ReLU(True), nn.LeakyReLU(0.1, True), nn.ELU(0.7, True), nn.CELU(2.0, True)]
            positive = [lambda h: h.sqrt_(), lambda h: h.rsqrt_(), lambda h: h.reciprocal_(), lambda h: h.expm1_()]
            found = [activated(x, activate) for activate in methods + functions]
            return torch.stack(found + [activated(x.abs() + 1, activate) for activate in positive])
    """
    assert_same(source, gradient=True)


@pytest.mark.parametrize(
    "writers",
    [
        "{'a': lambda h: h.mul_(2)}",
        "{'a': F.relu_}",
        "{'a': nn.ELU(inplace=True)}",
        "{'a': lambda h: F.silu(h, inplace=True)}",
    ],
)
def test_a_view_sees_the_write_of_a_function_that_has_no_name(writers):
    source = f"""
        def applied(x, table):
            h = x + 0.1
            flat = h.view(-1)
            table["a"](h)
            return (flat * flat).view(x.shape)

        def main(x):
            return applied(x, dict(**{writers}))
    """
    assert_same(source, gradient=True)
