"""A seeded generator gives PyTorch's own splits, shuffles and draws."""

import io
import random

import pytest
import torch

from tests.helpers.converting import converted
from tests.helpers.programs import assert_same, value_of

DRAWS = [
    "torch.rand({n}, 2, generator=g)",
    "torch.rand({n}, generator=g, dtype=torch.float64)",
    "torch.randn({n}, generator=g)",
    "torch.randn((), generator=g)",
    "torch.randn(2, {n}, generator=g, dtype=torch.float64)",
    "torch.randint(-3, {n}, (3,), generator=g)",
    "torch.randint(2**40, ({n},), generator=g)",
    "torch.randperm({n}, generator=g)",
    "torch.normal(1.0, 2.0, ({n},), generator=g)",
    "torch.normal(x, 0.5, generator=g)",
    "torch.bernoulli(x.sigmoid(), generator=g)",
    "torch.multinomial(x.abs(), 1, generator=g)",
    "torch.multinomial(x.abs(), 3, generator=g)",
    "torch.multinomial(x.abs(), {n}, True, generator=g)",
    "torch.empty({n}).uniform_(-1, 3, generator=g)",
    "torch.empty({n}).normal_(2, 3, generator=g)",
    "torch.empty({n}).exponential_(2.0, generator=g)",
    "torch.empty((), dtype=torch.int64).random_(generator=g)",
]


@pytest.mark.parametrize("seed", [0, 2**40 + 7])
def test_draws_in_any_order(seed):
    chance = random.Random(seed)
    draws = [draw.format(n=chance.choice([1, 5, 16, 37, 700])) for draw in chance.sample(DRAWS * 3, len(DRAWS) * 3)]
    assert_same(f"def main(x):\n    g = torch.Generator().manual_seed({seed})\n    return [{', '.join(draws)}]\n")


def test_splits_and_shuffles_over_several_epochs():
    assert_same("""
        from torch.utils import data

        def epochs(source):
            return [[torch.as_tensor(item).tolist() for item in source] for _ in range(3)]

        def orders(g):
            found = [list(part) for part in data.random_split(range(23), [0.5, 0.3, 0.2], **g)]
            for options in ({}, {"drop_last": True}, {"num_workers": 1, "persistent_workers": True}):
                found.append(epochs(data.DataLoader(range(10), 4, shuffle=True, **g, **options)))
            return found + [
                epochs(data.RandomSampler(range(9), True, 40, **g)),
                epochs(data.RandomSampler(range(9), False, 22, **g)),
                epochs(data.DataLoader(range(9), 2, sampler=data.SubsetRandomSampler([2, 3, 5, 7], **g), **g)),
                epochs(data.WeightedRandomSampler([1, 2, 3, 4], 6, **g)),
                epochs(data.WeightedRandomSampler([1, 2, 3, 4], 3, False, **g)),
                next(iter(data.DataLoader(range(10), 5, shuffle=True, **g))),
                torch.randperm(7, **g),
            ]

        def main(x):
            shares = [data.DistributedSampler(range(11), 3, rank, seed=5) for rank in range(3)]
            shares[1].set_epoch(2)
            torch.manual_seed(1)
            return orders({}), orders({"generator": torch.Generator().manual_seed(42)}), [list(s) for s in shares]
    """)


def test_a_state_that_pytorch_saved_goes_on_where_it_was():
    generator, file = torch.Generator().manual_seed(9), io.BytesIO()
    torch.randn(3, generator=generator)
    torch.save(generator.get_state(), file)
    result = converted(f"""
        import io
        g = torch.Generator()
        g.set_state(torch.load(io.BytesIO({file.getvalue()!r})))
        drawn = torch.randn(4, generator=g.clone_state()).tolist()
    """)
    want = torch.randn(4, generator=generator).tolist()
    assert value_of("drawn", result.code, result.support) == pytest.approx(want, rel=1e-5)
