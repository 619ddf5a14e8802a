"""Where MindSpore's CPU kernels, dtypes, errors and native layers differ from PyTorch's."""

import pytest

from tests.helpers.converting import converted
from tests.helpers.programs import assert_same, value_of
from tests.helpers.scripts import assert_prints_same
from tests.helpers.seeded import SEEDED
from transform import Settings


def test_tanh_is_accurate_and_stays_within_one():
    source = """
        def main(x):
            u = torch.linspace(-9, 9, 2001)
            squashed = torch.distributions.TanhTransform()(u)
            found = [torch.tanh(u), hidden(u).tanh(), F.tanh(u), nn.Tanh()(u), u.clone().tanh_(), squashed]
            return found, [bool(one.abs().max() <= 1) for one in found], u - F.tanhshrink(u), u - nn.Tanhshrink()(u)
    """
    assert_same(source, SEEDED)


def test_softmax_is_right_after_a_barred_row():
    source = """
        def spellings(scores):
            drawn = torch.distributions.Categorical(logits=scores, validate_args=False)
            found = scores.softmax(-1), F.softmax(scores, dim=1), nn.Softmax(1)(scores), scores.log_softmax(1)
            return *found, F.softmin(-scores, 1), drawn.probs

        def main(x):
            return spellings(x + torch.tensor([1.0, 0.0, 1.0]).log()[:, None])
    """
    assert_same(source, SEEDED)


def test_a_nan_passes_through_comparing_kernels():
    source = """
        def main(x):
            n = torch.where(data(2, 4, 6, 6) > 1.5, float("nan"), data(2, 4, 6, 6))
            net = seeded(nn.Sequential(nn.Conv2d(4, 2, 1), nn.ReLU(), nn.MaxPool2d(2)))
            return {
                "activations": (nn.ReLU()(n), F.relu6(n), F.softplus(n), F.hardtanh(n), F.logsigmoid(n)),
                "clamps": (n.clamp(0, 1), torch.clamp(n, max=0), n.clamp(x[0, 0], x[0, 0] + 1)),
                "pairs": (torch.maximum(n, n.flip(0)), torch.minimum(n, n.flip(0)), torch.min(n, x[0, 0])),
                "extremes": (n.max(), n.min(), n.max(1)[0], n.max(1)[1], torch.min(n, 2)[1], n.argmax(1), n.argmax()),
                "pools": (nn.MaxPool2d(3, 2, 1)(n), F.max_pool2d(n, 3, 1, 1), nn.AdaptiveMaxPool2d(2)(n)),
                "shares": (n.softmax(-1), (n @ n).softmax(-1), n.log_softmax(-1), F.normalize(n)),
                "loss": net(n).mean(),
            }
    """
    assert_same(source, SEEDED)


def test_empty_tensors_are_followed_into_other_functions():
    source = """
        def nothing(x):
            [(torch.ones(size) * 7).sum().item() for size in (1, 1, 3, 4, 9, 12, 16)]  # leaves memory that is not 0
            return x[x[:, 0] > 100]

        class Join(nn.Module):
            def forward(self, a, b):
                return torch.cat([a, b], 1)

        def main(x):
            sums = [
                lambda e: e.sum(), lambda e: e.sum(0), lambda e: (e > 0).sum(), lambda e: e.mean(),
                lambda e: torch.mean(e, 0), lambda e: e.t() @ e, lambda e: torch.bmm(e.t()[None], e[None]),
                lambda e: (e > 0).any(), lambda e: torch.any(e > 0), lambda e: (e > 0).any(0),
                lambda e: (e > 0).all(), lambda e: torch.all(e > 0), lambda e: (e > 0).all(0),
            ]
            losses = [nn.MSELoss(), nn.L1Loss(), nn.MSELoss(reduction="sum"), lambda a, b: F.l1_loss(a, b)]
            return {
                "sums": [compute(hidden(nothing(x))) for compute in sums],
                "losses": [loss(hidden(nothing(x)), hidden(nothing(x))) for loss in losses],
                "empty batch": trained(seeded(nn.Linear(4, 3)), nothing(x), lambda y: y.sum()),
                "empty term": trained(seeded(nn.Linear(4, 3)), x, lambda y: nothing(y).sum() + y.mean()),
                "seed": Join()(torch.tensor([]), x),
            }
    """
    assert_same(source, SEEDED)


@pytest.mark.parametrize("empty", ["torch.tensor([], dtype=x.dtype)", "torch.empty(0).to(x.device)", "torch.Tensor()"])
def test_an_attribute_that_a_method_empties_is_joined_to_any_rank(empty):
    assert_same(f"""
        class Cache(nn.Module):
            def clear(self, x):
                self.keys = {empty}

        class Growing(Cache):
            def forward(self, x):
                self.keys = torch.cat([self.keys, x], dim=-2)
                return self.keys

        def main(x):
            cache = Growing()
            cache.clear(x)
            return cache(x), cache(x)
    """)


def test_nothing_is_true_of_an_empty_tensor_and_so_is_everything():
    source = """
        def main(x):
            found = []
            for litter in (True, False):
                [(torch.full((size,), litter) | False).sum().item() for size in (1, 1, 1, 3, 4)]
                picked, seed = x[x > 100], torch.tensor([])
                found += [(picked > 0).any(), torch.all(picked > 0), torch.any(~(picked * 2 < 1), dim=0)]
                found += [(torch.cat([seed, seed]).unique(return_counts=True)[1] > 1).any()]
            return found
    """
    assert_same(source)


def test_an_old_constructor_takes_only_a_tensors_shape_for_sizes():
    source = """
        class Holder:
            def __init__(self, space):
                self.dims = space.shape

            def make(self):
                return torch.Tensor(self.dims)

        def make(space):
            dims = space.shape
            kind = torch.LongTensor
            made = [torch.Tensor(space.shape), torch.IntTensor(space.shape[:1]), kind(dims[1:]), Holder(space).make()]
            return [one if one.shape[0] < 3 else one.shape for one in made], torch.ones(dims).view(dims)

        def main(x):
            return make(np.ones((5, 6))), make(torch.ones(5, 6)), torch.Tensor(np.ones((2, 3)).shape)
    """
    assert_same(source)


def test_pythons_abs_of_a_complex_tensor_is_real():
    source = """
        def main(x):
            spectrum = torch.fft.rfft(x)
            sizes = [abs(spectrum), abs(spectrum[:, :2] * 2).mean(), abs(torch.complex(x, x).sum(0))]
            return sizes, [abs(spectrum if wanted else -2) for wanted in (True, False)]
    """
    assert_same(source)


def test_real_functions_take_integers_of_unknown_origin():
    names = ["exp", "log", "log2", "log10", "sqrt", "rsqrt", "reciprocal", "sigmoid", "erf", "sin", "atan", "tanh"]
    calls = ", ".join(f"torch.{name}(value), value.{name}()" for name in names)
    source = f"""
        def compute(value):
            return {calls}, value / 2

        def main(x):
            return [compute(hidden(value)) for value in (torch.tensor([1, 2]), torch.tensor([1, 2]).int(), x[0] > -9)]
    """
    assert_same(source, SEEDED)


def test_in_place_methods_keep_their_dtype():
    source = """
        def main(x):
            a, b, c, d, e = x * 1, x.half(), x * 1, (x * 2).int(), x * 1
            a.gt_(0.5)
            b.add_(x)
            c.mul_(x.double())
            d.sub_(x.long())
            e.logical_not_()
            return a, b.float() * 0, b.dtype, c, d, e, (x * 1).eq_(2), (x * 1).div_(hidden(x.double()))
    """
    assert_same(source, SEEDED)


def test_joining_promotes():
    source = """
        class Join(nn.Module):
            def forward(self, a, b):
                return torch.cat([a, b], 1)

        def join(a, b):
            return Join()(a, b), torch.cat([a, b]), torch.stack([a, b]), torch.where(a > 0, a, b)

        def main(x):
            pairs = [(x, x.long()), (x > 0, x.double()), (x.half(), x), (x.int(), x.long())]
            return [join(*hidden(pair)) for pair in pairs]
    """
    assert_same(source, SEEDED)


def test_abs_of_a_complex_tensor_of_unknown_origin():
    assert_same("def main(x):\n    return torch.abs(hidden(torch.fft.rfft(x)))", SEEDED)


def test_bfloat16_runs_on_cpu():
    source = """
        def narrow(*layers):
            return seeded(nn.Sequential(*layers)).to(torch.bfloat16)

        def main(x):
            b, image, labels = x.bfloat16(), data(2, 4, 6, 6).to(torch.bfloat16), torch.tensor([0, 1, 2])
            layers = nn.Linear(6, 2), nn.Conv2d(4, 2, 3), nn.LayerNorm(6), nn.GroupNorm(2, 4), nn.MaxPool2d(2)
            net = narrow(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 3))
            return {
                "arithmetic": (b @ b.t(), b.sum(), b.mean(0), b.exp(), b.softmax(-1), b * 2 + b, b * x, F.gelu(b)),
                "shapes": (torch.cat([b, b]), b[:, 1:], b.max(1)[0], b[b > 0], torch.full_like(b, 2)),
                "layers": [narrow(layer)(image) for layer in layers],
                "writes": (hidden(b.clone()).add_(1).mul_(b), narrow(nn.BatchNorm2d(4))(image)),
                "attention": F.scaled_dot_product_attention(image, image, image, is_causal=True),
                "training": trained(net, b, lambda y: F.cross_entropy(y, labels)),
            }
    """
    assert_same(source, SEEDED, tolerance=3e-2)


def test_except_runtime_error_catches_what_it_caught():
    source = """
        def refuse(x):
            raise ValueError("the program's own")

        def attempt(compute, x):
            try:
                try:
                    compute(x)
                except (KeyError, RuntimeError):
                    return "caught"
            except ValueError:
                return "passed on"
            return "ran"

        def main(x):
            faults = [nn.Linear(3, 2), nn.LayerNorm(3), lambda x: x + x.t(), lambda x: x.view(5), lambda x: x @ x]
            return [attempt(compute, x) for compute in (*faults, nn.Linear(4, 2), refuse)]
    """
    assert_same(source, SEEDED)


@pytest.mark.parametrize(
    ("call", "api"),
    [
        ("F.cross_entropy(x, torch.tensor([0, 9, 0]))", "torch.nn.functional.cross_entropy"),
        ("torch.einsum('ij,jk->ik', x, x).sum().item()", "torch.einsum"),
        ("nn.Conv1d(3, 2, 9)(x[None])", "torch.nn.Conv1d"),
    ],
)
def test_a_failing_helper_names_the_api(call, api):
    source = f"""
        def message(x):
            try:
                {call}
            except (RuntimeError, IndexError) as error:
                return str(error)
    """
    result = converted(source, SEEDED)
    assert value_of("message(data(3, 4))", result.code, result.support).count(f"{api}: ") == 1


def test_named_helpers_still_compile():
    result = converted("def double(x):\n    return F.softsign(*[x]) * 2", SEEDED)
    assert "@_stands_for" in result.support
    assert value_of("__import__('mindspore').jit(double)(data(1) * 0 + 1).item()", result.code, result.support) == 1


def test_native_layers_in_a_whole_program(tmp_path):
    """They take NumPy's integers, leave NumPy's draws alone, follow the seed, and can be pickled and copied."""
    model = """
        import torch.nn as nn

        class Net(nn.Module):
            def __init__(self, width, actions):
                super().__init__()
                self.body = nn.Sequential(nn.Conv2d(1, 1, 1), nn.BatchNorm2d(1), nn.ReLU(), nn.MaxPool2d(1))
                self.head = nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(width, actions), nn.LogSoftmax(1))
                self.table = nn.Embedding(2, 2)
                nn.init.orthogonal_(self.table.weight)

            def forward(self, x):
                return self.head(self.body(x))
    """
    main = """
import copy, pickle, types
from model import Net

space = pickle.loads(pickle.dumps(types.SimpleNamespace(n=np.int64(3), size=np.int32(2))))
x = data(2, 1, 2, 2)

def built(seed):
    torch.manual_seed(seed)
    return Net(np.prod([2, 2]), space.n).eval()

np.random.seed(5)
net = built(1)
print(np.random.permutation(8).tolist(), tuple(nn.Linear(space.size, 1).weight.shape))
for other in (built(1), built(2), pickle.loads(pickle.dumps(net)), copy.deepcopy(net)):
    print(torch.equal(other(x), net(x)), torch.equal(other.table.weight, net.table.weight))
    other.body[1].running_mean.add_(1)
print(net.body[1].running_mean.tolist())
"""
    assert_prints_same(tmp_path, {"model.py": model, "main.py": SEEDED + main})


def test_a_norm_is_removed_from_a_layer_whose_forward_was_rebound():
    source = """
        import functools
        from torch.nn.utils import remove_spectral_norm, remove_weight_norm, spectral_norm, weight_norm

        def doubled(forward, x):
            return forward(x) * 2

        def ratio(add, remove, x):
            layer = add(nn.Linear(4, 4))
            layer.forward = functools.partial(doubled, layer.forward)
            remove(layer)
            return layer(x).detach() / F.linear(x, layer.weight, layer.bias).detach()

        def main(x):
            x = x.detach()
            return ratio(weight_norm, remove_weight_norm, x), ratio(spectral_norm, remove_spectral_norm, x)
    """
    assert_same(source, SEEDED)


def test_initialisers_take_normalised_weights():
    source = """
        from torch.nn.utils import parametrizations, spectral_norm, weight_norm

        def initialised(wrap):
            net = nn.Sequential(wrap(nn.Conv2d(2, 2, 1)))
            for m in net.modules():
                if isinstance(m, nn.Conv2d):
                    nn.init.xavier_uniform_(m.weight)
                    m.weight.data.normal_(5, 0.001)
            return [bool(weight.mean() > 4) for weight in net.parameters()]

        def main(x):
            wraps = hidden, spectral_norm, weight_norm, parametrizations.spectral_norm, parametrizations.weight_norm
            return [initialised(wrap) for wrap in wraps]
    """
    assert_same(source, SEEDED)


@pytest.mark.parametrize(
    "watch",
    [
        "for layer in net:\n    x = layer(x)\n    kept.append(x)",
        "net[0].register_forward_hook(lambda layer, inputs, output: kept.append(output))\nnet(x)",
    ],
)
def test_an_in_place_layer_overwrites_what_another_file_keeps(tmp_path, watch):
    model = "import torch.nn as nn\ndef features():\n    return nn.Sequential(nn.Linear(3, 3), nn.ReLU(inplace=True))\n"
    main = f"from model import features\nnet, x, kept = seeded(features()), data(4, 3), []\n{watch}\n"
    assert_prints_same(tmp_path, {"model.py": model, "main.py": f"{SEEDED}{main}print(kept[0].sum().item())"})


def test_gradient_of_a_product_with_a_batch_of_one():
    source = "def main(x):\n    return (x.expand(2, 2, 3, 4) @ x.t()[None] @ x[None] @ x.t()).sum((0, 1)) @ x / 999"
    assert_same(source, gradient=True)


@pytest.mark.parametrize(
    "change",
    [
        "norm.running_mean[:] = 1",
        "norm.running_var.data = torch.arange(1.0, 9)[:4]",
        "norm.running_mean = torch.arange(8.0)[4:]",
        "norm.running_var.data = torch.arange(1.0, 9)[::2]",
        "norm.momentum = 0.0",
    ],
)
def test_running_statistics_move_however_they_were_set(change):
    source = f"""
        def main(x):
            norm = nn.BatchNorm1d(4)
            norm(x)
            {change}
            return norm(x * 2), norm(x + 1), list(norm.buffers())
    """
    assert_same(source, SEEDED, settings=Settings(adjust_operators=False))
