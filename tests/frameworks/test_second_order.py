"""Gradients of gradients, as gradient penalties, meta-learning and physics-informed networks take them."""

from tests.helpers.programs import assert_same
from tests.helpers.scripts import assert_prints_same
from tests.helpers.seeded import SEEDED

BLOCKS = """
def written(x):
    x = x * 1
    x[:, 1] = x[:, 0] * 2
    return x

def blocks():
    labels = torch.tensor([1, 3])
    return {
        "view": lambda x: x.view(2, -1),
        "permute": lambda x: x.permute(0, 2, 3, 1),
        "transpose": lambda x: x.transpose(1, 2),
        "flatten": nn.Flatten(),
        "unsqueeze": lambda x: x.unsqueeze(1),
        "squeeze": lambda x: x[:, :1].squeeze(1),
        "expand": lambda x: x[:, :1].expand(-1, 3, -1, -1),
        "repeat": lambda x: x.repeat(1, 2, 1, 1),
        "mean": lambda x: x.mean((2, 3)),
        "sum": lambda x: x.sum(1),
        "std": lambda x: x.std(0),
        "norm": lambda x: x.norm(2, dim=1),
        "max": lambda x: x.max(1)[0],
        "max_all": lambda x: x.max(),
        "amax": lambda x: x.amax(1),
        "logsumexp": lambda x: x.logsumexp(1),
        "cumsum": lambda x: x.cumsum(1),
        "cat": lambda x: torch.cat([x, x * x], 1),
        "stack": lambda x: torch.stack([x, x * x], 1),
        "unbind": lambda x: x.unbind(1)[1],
        "chunk": lambda x: x.chunk(2, 1)[1],
        "split": lambda x: x.split([1, 3], 1)[1],
        "fsplit": lambda x: torch.split(x, 2, 1)[1],
        "narrow": lambda x: x.narrow(1, 1, 2).narrow(0, 1, 1),
        "select": lambda x: x[:, 1],
        "mask": lambda x: x[x > 0],
        "index": lambda x: x[:, labels],
        "index_select": lambda x: x.index_select(1, labels),
        "written": written,
        "gather": lambda x: x.gather(1, (x > 0).long()),
        "sort": lambda x: x.sort(1)[0],
        "roll": lambda x: x.roll(1, 2),
        "flip": lambda x: x.flip(1),
        "scatter": lambda x: x.scatter_add(1, (x > 0).long(), x),
        "matmul": lambda x: x @ x.transpose(-1, -2),
        "bmm": lambda x: torch.bmm(x[0], x[1]),
        "einsum": lambda x: torch.einsum("bchw,bdhw->bcd", x, x),
        "broadcast": lambda x: x * x[0, 0, 0] + x[0],
        "where": lambda x: torch.where(x > 0, x * x, x),
        "clamp": lambda x: x.clamp(-1, 1),
        "abs": lambda x: x.abs(),
        "pow": lambda x: x.abs() ** 1.5,
        "sin": lambda x: torch.sin(x) + torch.cos(x) * torch.exp(x / 3),
        "log": lambda x: torch.log(x * x + 1) + torch.rsqrt(x * x + 1),
        "double": lambda x: x.double().float(),
        "clone": lambda x: x.clone().contiguous(),
        "linear": seeded(nn.Linear(6, 3)),
        "flinear": lambda x: F.linear(x, x[0, 0], x[0, 0, 0]),
        "conv": seeded(nn.Conv2d(4, 2, 3, 2, 1)),
        "grouped": seeded(nn.Conv2d(4, 4, 3, groups=2)),
        "deconv": seeded(nn.ConvTranspose2d(4, 2, 4, 2, 1)),
        "conv1d": lambda x: F.conv1d(x[0], x[1, :2, :, :3]),
        "conv3d": lambda x: F.conv3d(x[:, None], x[:1, None, :2, :2, :2]),
        "deconv3d": lambda x: F.conv_transpose3d(x[:, None], x[:1, None, :2, :2, :2]),
        "layer_norm": seeded(nn.LayerNorm(6)),
        "batch_norm": seeded(nn.BatchNorm2d(4)),
        "frozen_norm": seeded(nn.BatchNorm2d(4)).eval(),
        "group_norm": seeded(nn.GroupNorm(2, 4)),
        "instance_norm": nn.InstanceNorm2d(4),
        "rms_norm": seeded(nn.RMSNorm(6)),
        "normalize": lambda x: F.normalize(x),
        "softmax": nn.Softmax(-1),
        "softmax1": lambda x: x.softmax(1),
        "log_softmax": nn.LogSoftmax(1),
        "relu": nn.ReLU(),
        "relu6": lambda x: F.relu6(x * 3),
        "leaky": nn.LeakyReLU(0.2),
        "prelu": nn.PReLU(),
        "elu": nn.ELU(),
        "selu": nn.SELU(),
        "gelu": nn.GELU(),
        "gelu_tanh": nn.GELU("tanh"),
        "silu": nn.SiLU(),
        "mish": nn.Mish(),
        "hardswish": nn.Hardswish(),
        "softplus": nn.Softplus(),
        "logsigmoid": nn.LogSigmoid(),
        "tanh": nn.Tanh(),
        "sigmoid": nn.Sigmoid(),
        "glu": nn.GLU(),
        "softsign": nn.Softsign(),
        "hardtanh": nn.Hardtanh(),
        "max_pool": nn.MaxPool2d(2),
        "padded_max_pool": nn.MaxPool2d(3, 2, 1),
        "fmax_pool": lambda x: F.max_pool2d(x.relu(), 3, 1),
        "max_pool1d": lambda x: F.max_pool1d(x[0], 2),
        "max_pool3d": nn.MaxPool3d(2),
        "adaptive_max": nn.AdaptiveMaxPool2d(4),
        "avg_pool": nn.AvgPool2d(2),
        "favg_pool": lambda x: F.avg_pool2d(x, 3, 2, 1),
        "adaptive_avg": nn.AdaptiveAvgPool2d(4),
        "adaptive_avg3d": nn.AdaptiveAvgPool3d(2),
        "nearest": nn.Upsample(scale_factor=2),
        "nearest_size": lambda x: F.interpolate(x, (9, 9)),
        "nearest1d": lambda x: F.interpolate(x[0], size=9),
        "nearest3d": lambda x: F.interpolate(x[None], size=(8, 9, 9)),
        "bilinear": nn.Upsample(scale_factor=2, mode="bilinear"),
        "bicubic": nn.Upsample(scale_factor=2, mode="bicubic"),
        "shuffle": nn.PixelShuffle(2),
        "unfold": nn.Unfold(2),
        "reflect": nn.ReflectionPad2d(1),
        "replicate": nn.ReplicationPad2d(1),
        "zero_pad": nn.ZeroPad2d(1),
        "pad": lambda x: F.pad(x, (1, 2), value=3.0),
        "circular": nn.CircularPad2d(1),
        "mse": lambda x: F.mse_loss(x, x.detach() / 2),
        "l1": lambda x: F.l1_loss(x, x.detach() / 2),
        "smooth_l1": lambda x: F.smooth_l1_loss(x, x.detach() / 2),
        "cross_entropy": lambda x: F.cross_entropy(x.flatten(1), labels),
        "nll": lambda x: F.nll_loss(x.flatten(1), labels),
        "bce": lambda x: F.binary_cross_entropy(x.sigmoid(), (x > 1).float()),
        "bce_logits": lambda x: F.binary_cross_entropy_with_logits(x, (x > 1).float()),
        "kl": lambda x: F.kl_div(x.log_softmax(1), (x * x).softmax(1), reduction="batchmean"),
        "cosine": lambda x: F.cosine_similarity(x, x * x),
        "embedding": lambda x: F.embedding(labels, x[0, 0]),
        "lstm": lambda x: seeded(nn.LSTM(6, 3))(x[0])[0],
        "gru": lambda x: seeded(nn.GRU(6, 3))(x[0])[0],
        "attention": lambda x: seeded(nn.MultiheadAttention(6, 2))(x[0], x[0], x[1])[0],
    }

def penalised(block):
    first, x = seeded(nn.Conv2d(4, 4, 1)), data(2, 4, 6, 6).requires_grad_()
    leaves = [x, first.weight, *(block.parameters() if isinstance(block, nn.Module) else ())]
    y = block(first(x))
    gradients = torch.autograd.grad((y * y * data(*y.shape, 1)[..., 0]).sum(), leaves, create_graph=True)
    sum((gradient * gradient).sum() for gradient in gradients).backward()
    return [leaf.grad for leaf in leaves]

def main(x):
    return {name: penalised(block) for name, block in blocks().items()}
"""


def test_second_order_passes_through_each_block():
    assert_same(BLOCKS, SEEDED, tolerance=2e-3)


def test_a_penalty_reaches_a_critic_in_another_file(tmp_path):
    critic = """
        import torch.nn as nn

        class Critic(nn.Module):
            def __init__(self):
                super().__init__()
                self.body = nn.Sequential(nn.Conv2d(1, 2, 3), nn.ELU(), nn.MaxPool2d(2))
                self.head = nn.Linear(8, 1)

            def forward(self, x):
                return self.head(self.body(x).view(len(x), -1)).mean(1)
    """
    main = """
from critic import Critic
critic = seeded(Critic())
optimizer = torch.optim.SGD(critic.parameters(), 0.01)
for step in range(3):
    x = data(3, 1, 6, 6).requires_grad_()
    (slope,) = torch.autograd.grad(critic(x).sum(), x, None, True, True)
    penalty = (slope.flatten(1).norm(2, dim=1) - 1).pow(2).mean()
    optimizer.zero_grad()
    penalty.backward()
    optimizer.step()
    print(penalty.item())
"""
    assert_prints_same(tmp_path, {"critic.py": critic, "main.py": SEEDED + main})


def test_a_derivative_at_points_that_normal_has_scattered():
    source = """
        def main(x):
            grid, spread = torch.linspace(0, 1, 4, requires_grad=True), torch.zeros(4, requires_grad=True)
            found = []
            for points in torch.normal(grid, 0.0), torch.normal(1.0, spread), torch.normal(mean=grid, std=spread):
                points = points.reshape(-1, 1)
                (slope,) = torch.autograd.grad((points**3).sum(), points, create_graph=True)
                slope.sum().backward()
                found.append(slope.detach())
            return found, grid.grad, spread.grad
    """
    assert_same(source)


def test_a_derivative_through_a_join_that_is_joined_again():
    source = """
        def main(x):
            found = []
            joins = lambda t: torch.cat((t,), 1), lambda t: torch.cat((t, t * t), 1), lambda t: torch.stack([t, t], 2)
            for join in joins:
                for gather in (lambda *parts: torch.cat(parts, 1), lambda *parts: torch.stack(parts, -1)):
                    t, w = torch.linspace(0, 1, 4, requires_grad=True)[:, None], torch.ones(1, requires_grad=True)
                    (slope,) = torch.autograd.grad(torch.sin(join(t) * w).sum(), t, create_graph=True)
                    (gather(t * 2, slope, t) ** 2).mean().backward()
                    found.append(w.grad)
            return found
    """
    assert_same(source)
