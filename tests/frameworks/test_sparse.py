"""Sparse matrices as graph networks use them: the same values and gradients, and never a dense copy."""

import random

import pytest
import torch

from tests.helpers.converting import converted
from tests.helpers.programs import assert_same, value_of

START = """
import copy, io

def start(x):
    index = torch.tensor([[0, 2, 0, 1], [1, 0, 1, 2]])
    return index, torch.sparse_coo_tensor(index, x[0], (3, 3))

def saved_and_loaded(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()))

class Layer(nn.Module):
    def __init__(self, adjacency):
        super().__init__()
        self.register_buffer("adjacency", adjacency)
        self.weight = nn.Parameter(torch.arange(8.0).reshape(4, 2).sin())

    def forward(self, x):
        return torch.spmm(self.adjacency, x @ self.weight)
"""
#: Each gives a sparse 3 x 3 matrix from another, `s`.
STEPS = [
    "s.t()", "torch.transpose(s, 0, 1)", "s.coalesce()", "s.clone()", "s * 0.5", "-s / 3", "s * x[:, :3]", "s * s.t()",
    "s + first", "s - first.t()", "torch.sparse.mm(s, first)", "s.double().float()", "s.to(x.device)", "s.abs()",
    "s.to_sparse_csr().to_sparse()", "s.to_dense().to_sparse()", "s.index_select(0, torch.tensor([2, 2, 0]))",
    "saved_and_loaded(s)", "copy.deepcopy(s)", "torch.cat([s, first], 1).index_select(1, torch.tensor([0, 4, 5]))",
    "torch.sparse.FloatTensor(s._indices(), s._values() * 2, s.size())",
]  # fmt: skip

pytestmark = pytest.mark.filterwarnings("ignore")


def test_chains_of_operations():
    chance, lines = random.Random(0), []
    for _ in range(12):
        lines += ["s = first", *(f"s = {step}" for step in chance.sample(STEPS, 4))]
        lines.append("found += [s.to_dense(), s @ x, x.t() @ s, torch.mm(s, x), torch.sparse.sum(s, 1).to_dense()]")
    body = "".join(f"    {line}\n" for line in lines)
    assert_same(f"{START}\ndef main(x):\n    first, found = start(x)[1], []\n{body}    return found\n")


def test_training_through_a_buffer_and_through_the_values():
    assert_same(f"""{START}
class EdgeProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx, index, values, dense):
        matrix = torch.sparse_coo_tensor(index, values, (3, 3))
        ctx.save_for_backward(matrix, dense)
        return torch.matmul(matrix, dense)

    @staticmethod
    def backward(ctx, grad):
        matrix, dense = ctx.saved_tensors
        rows, columns = matrix._indices()
        return None, (grad[rows] * dense[columns]).sum(1), matrix.t().matmul(grad)

def main(x):
    index, adjacency = start(x)
    layer, scores = Layer(adjacency * 0), nn.Parameter(x[1].clone())
    layer.load_state_dict(saved_and_loaded(Layer(adjacency).state_dict()))
    optimizer = torch.optim.SGD([scores, *layer.to("cpu").parameters()], 0.05)
    for _ in range(3):
        optimizer.zero_grad()
        attention = torch.sparse.softmax(torch.sparse_coo_tensor(index, scores, (3, 3)), 0)
        loss = EdgeProduct.apply(index, scores, torch.sparse.mm(attention, layer(x))).pow(2).mean()
        loss.backward()
        optimizer.step()
    return scores.detach(), layer.weight.detach(), copy.deepcopy(layer).double()(x.double()).detach()
""")


def test_a_write_reaches_other_names():
    assert_same("""
        def main(x):
            matrix = x.relu().to_sparse()
            alias = matrix
            matrix *= 3
            matrix += (-x).relu().to_sparse()
            matrix.div_(2)
            matrix.data.mul_(5)
            return alias.to_dense()
    """)


def test_the_gradient_of_a_sparse_leaf_is_sparse():
    assert_same("""
        def main(x):
            a = x[:, :3].relu().to_sparse().requires_grad_(True)
            torch.sparse.mm(a, x).pow(2).sum().backward()
            return a.grad.is_sparse, a.grad.to_dense()
    """)


def test_a_matrix_that_would_take_terabytes_if_it_were_dense():
    assert_same(f"""{START}
def main(x):
    count = 1_000_000
    index = torch.tensor([[5, count - 1, 5], [count - 1, 7, 0]])
    huge = torch.sparse_coo_tensor(index, x[:, 0], (count, count))
    layer = Layer(huge * 0)
    layer.load_state_dict(saved_and_loaded(Layer((huge + huge.t()).coalesce()).state_dict()))
    layer(torch.ones(count, 4)).sum().backward()
    sums = huge.to_sparse_csr() @ torch.ones(count)
    return layer.weight.grad, torch.sparse.sum(torch.sparse.mm(huge, huge)), sums[5]
""")


def test_files_cross_between_the_frameworks(tmp_path):
    dense = torch.tensor([[0, 2.0], [3, 0]])
    torch.save([dense.to_sparse(), dense.to_sparse_csr(), dense.to_sparse_csc()], tmp_path / "a.pt")
    source, target = str(tmp_path / "a.pt"), str(tmp_path / "b.pt")
    result = converted(f"torch.save([s * 2 for s in torch.load({source!r})], {target!r})")
    value_of("None", result.code, result.support)
    found = torch.load(tmp_path / "b.pt")
    assert [s.layout for s in found] == [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc]
    assert all(torch.equal(s.to_dense(), dense * 2) for s in found)


def test_what_has_no_sparse_form_raises():
    result = converted("""
        def fails(attempt):
            try:
                attempt(torch.eye(2).to_sparse()).tolist()
            except Exception:
                return True

        attempts = [torch.exp, lambda s: torch.stack([s, s]), lambda s: s, lambda s: s + 1, nn.Parameter, torch.max]
        found = [fails(attempt) for attempt in attempts]
    """)
    assert value_of("found", result.code, result.support) == [True] * 6
