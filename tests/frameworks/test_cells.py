"""Modules become cells that behave the same."""

import pytest

from tests.helpers.programs import assert_same

PROGRAMS = {
    "a native layer says that it starts in train mode": """
        from types import SimpleNamespace
        def evaluate(model):
            was = model.training
            model.eval()
            model.train(was)
        def main(x):
            chain, kept = nn.Sequential(nn.Linear(2, 2), nn.Dropout()), {"a": [nn.Conv2d(1, 1, 1)]}
            evaluate(chain)
            frozen = nn.Linear(1, 1).eval()
            evaluate(frozen)
            config = SimpleNamespace(training=SimpleNamespace(training=3))
            others = [one.training for one in (config.training, nn.ModuleList([nn.ReLU()]))]
            return chain.training, chain[1].training, kept["a"][0].training, frozen.training, others
    """,
    "forward is renamed wherever it means the module's": """
        class Base(nn.Module):
            def forward(self, x):
                return x + 1
        class Child(Base):
            def forward(self, x, again=True):
                return self.forward(x * 2, False) if again else super().forward(x) + Base.forward(self, x)
        class Tree:
            def forward(self):
                return "tree"
        def step(thing, *args):
            return thing.forward(*args)
        def main(x):
            return Child()(x), Child().forward(x), Tree().forward(), step(Tree()), step(Base(), x)
    """,
    "forward chosen at run time": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.forward = self.doubled
            def doubled(self, x):
                return x * 2
        class Other(nn.Module):
            def halved(self, x):
                return x / 2
            forward = halved
        def main(x):
            return Net()(x), Other()(x), hasattr(Net(), "forward")
    """,
    "forward from a plain mixin": """
        class Mixin:
            def forward(self, x):
                return x * self.scale
        class Net(Mixin, nn.Module):
            scale = 3
        def main(x):
            return Net()(x), Net().forward(x)
    """,
    "modules start in train mode, and late or frozen children keep their own": """
        class Bare(nn.Module):
            def forward(self, x):
                return x * 2 if self.training else x
        class Net(nn.Module):
            def __init__(self):
                nn.Module.__init__(self)
                self.frozen = Bare().eval()
                self.live = Bare()
        def main(x):
            net = Net()
            first = net.training, net.frozen(x), net.live(x)
            net.eval()
            net.late = Bare()
            return first, net.live(x), net.late(x), net.train().frozen(x)
    """,
    "an override of train is reached from the parent": """
        class Frozen(nn.Module):
            def __init__(self):
                super().__init__()
                self.norm, self.drop = nn.BatchNorm1d(4), nn.Dropout()
            def train(self, mode=True):
                super().train(mode)
                self.norm.eval()
                return self
        class Deeper(Frozen):
            def train(self, mode=True):
                self.seen = mode
                return super().train(mode)
        def main(x):
            net = nn.Sequential(Deeper())
            net.eval()
            net.train()
            return net[0].training, net[0].norm.training, net[0].drop.training, net[0].seen
    """,
    "a train method that trains stays": """
        class Learner(nn.Module):
            def train(self, batches, epochs):
                return len(batches) * epochs
        class Trainer:
            def train(self):
                return "trained"
        def go(thing):
            return thing.train()
        def main(x):
            return Learner().train([1, 2], 3), go(Trainer()), go(nn.Tanh()).training
    """,
    "buffers can be assigned": """
        class Mean(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("mean", torch.zeros(4))
                self.register_buffer("steps", torch.tensor(0), persistent=False)
            def forward(self, x):
                self.mean = 0.5 * self.mean + x.mean(0)
                self.steps += 1
                return x - self.mean
        def main(x):
            net = Mean()
            return net(x), net(x), net.steps, list(net.state_dict())
    """,
    "reserved names keep their keys": """
        class Net(nn.Module):
            def __init__(self, phase):
                super().__init__()
                self.phase = phase
                self.cells = nn.ModuleList([nn.BatchNorm1d(4)])
            def recompute(self, x):
                return self.cells[0](x)
            def forward(self, x):
                return self.recompute(x) * self.phase
        def count(net):
            return len(net.cells)
        def main(x):
            net = Net(2).eval()
            return net(x), net.phase, list(net.state_dict()), count([net, None][0]), len(list(net.children()))
    """,
    "initialisation by class and by class name": """
        def start(m):
            name = m.__class__.__name__
            if name.find("Linear") != -1:
                m.weight.data.fill_(1 / m.in_features)
                m.bias.data.zero_()
        def main(x):
            Linear = nn.Linear
            net = nn.Sequential(nn.Linear(4, 3), Linear(3, 2), nn.LayerNorm(2))
            net.apply(start)
            for m in net.modules():
                if isinstance(m, nn.Linear):
                    nn.init.constant_(m.bias, m.out_features)
            kinds = [(isinstance(m, Linear), type(m) is nn.Linear, type(m) == nn.LayerNorm) for m in net]
            return net[:2](x), kinds
    """,
    "a subclass of Sequential and of a layer": """
        class Scaled(nn.Linear):
            def reset_parameters(self):
                nn.init.constant_(self.weight, 0.5)
            def forward(self, x):
                return super().forward(x) * self.in_features
        class Chain(nn.Sequential):
            def __init__(self):
                super().__init__()
                self.add_module("first", Scaled(4, 4, bias=False))
                self.second = nn.Tanh()
        def main(x):
            return Chain()(x), list(Chain().state_dict())
    """,
    "old constructors through an alias, and uint8 masks": """
        class Target(nn.Module):
            def __init__(self, tensor=torch.FloatTensor):
                super().__init__()
                self.Tensor = tensor
            def forward(self, x):
                return self.Tensor(x.size()).fill_(2), self.Tensor((1, 2)), x[(x > 0).byte()]
        def main(x):
            return Target()(x)
    """,
    "asking for a member that MindSpore's class lacks": """
        def main(x):
            things = [nn.Linear(2, 2), nn.Tanh(), x, 3]
            device = "cuda" if torch.cuda.is_available() else "cpu"
            loss = nn.MSELoss()(input=x, target=x * 2)
            return [(not hasattr(t, "reset_parameters"), hasattr(t, "detach")) for t in eval("things")], device, loss
    """,
    "children of a Sequential are replaced": """
        def swap(parent, name, layer):
            setattr(parent, name, layer)
        def main(x):
            chain = nn.Sequential(nn.Sequential(nn.Tanh(), nn.Tanh()), nn.Tanh())
            chain.last = nn.Softsign()
            chain._modules["1"] = nn.ReLU()
            swap(chain[0], "0", nn.Identity())
            chain[0].more = nn.Softplus()
            return chain(x)
    """,
    "layers by name": """
        def main(x):
            return [getattr(nn, name)()(x) for name in ("Tanh", "LeakyReLU")], getattr(F, "gelu")(x), hasattr(F, "silu")
    """,
    "a NumPy number on the left, and NumPy and range indices": """
        def main(x: torch.Tensor):
            return np.sqrt(2) * x, x[range(3), np.array([0, 2, 1])], x[np.argmax([1, 5])], f"{x.sum():.2f}"
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_same_behaviour(name):
    assert_same(PROGRAMS[name])


def test_custom_gradient():
    source = """
        from torch.autograd import Function
        class Round(Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x.round()
            @staticmethod
            def backward(ctx, grad):
                (x,) = ctx.saved_tensors
                grad = grad.clone()
                grad[x.abs() > 1] = 0
                return grad
        def main(x):
            return Round.apply(x)
    """
    assert "def forward(ctx" in assert_same(source, gradient=True)


def test_slices_with_a_step_have_a_gradient():
    source = """
        def main(x: torch.Tensor):
            y = x.view(3, 2, 2).repeat(1, 2, 2)
            return x * y[..., 1::2, ::2].sum() + y[0, ::3, None, :].sum() * np.sin(x.detach())
    """
    assert_same(source, gradient=True)


def test_cast_of_something_that_may_be_a_module():
    assert_same("""
        def main(x):
            things = [x, nn.Linear(1, 1)]
            return eval("things")[0].double(), eval("things")[1].half().bias.dtype == torch.half
    """)


@pytest.mark.parametrize(
    "data",
    [
        "other.weight.clone()",
        "other.weight * 2 + torch.ones(4)",
        "torch.cat([other.weight[:2] * 1, torch.ones(1, 4)])",
        "torch.ones(3, 4, requires_grad=True)",
        "torch.ones(3, 4).requires_grad_()",
        "torch.ones(3, 4).mul_(other.weight)",
        "torch.ones(3, 4) * scale(other)",
    ],
)
def test_parameter_starts_a_history_of_its_own(data):
    assert_same(f"""
        def scale(layer):
            return layer.weight.sum()

        def main(x):
            other = nn.Linear(4, 3)
            nn.init.constant_(other.weight, 0.5)
            weight = nn.Parameter({data})
            (weight * x).sum().backward()
            return weight.grad, other.weight.grad, weight.is_leaf
    """)


def test_a_layers_class_compares_either_way():
    assert_same("""
        def main(x):
            kinds = [nn.BatchNorm2d, nn.InstanceNorm2d, nn.Conv2d, nn.LSTM, type(nn.Conv2d(1, 1, 1)), None, len]
            return [[(one == other, one != other, one not in [other]) for one in kinds] for other in kinds]
    """)


def test_a_model_that_is_an_argument_of_forward():
    source = """
        class Penalty(nn.Module):
            def forward(self, model, others):
                layers = [type(one) is nn.Sequential for one in model.modules()]
                model[0].eval()
                sizes = [weight.numel() for weight in others["net"].parameters()]
                return layers, sizes, model[0].training, [name for name, _ in model.named_children()]

        def main(x):
            net = nn.Sequential(nn.Linear(2, 3))
            return Penalty()(net, {"net": net})
    """
    assert_same(source)
