"""Lazy layers train from their first step."""

import pytest

from tests.helpers.programs import assert_same


@pytest.mark.parametrize("clipping", ["pass", "nn.utils.clip_grad_norm_(model.parameters(), 9.0)"])
def test_an_optimiser_may_be_built_before_the_weights_have_a_size(clipping):
    assert_same(f"""
        def main(x):
            model = nn.Sequential(nn.LazyBatchNorm1d(), nn.Unflatten(1, (2, 2)), nn.LazyInstanceNorm1d(1.0))
            optimizer = torch.optim.Adam(model.parameters(), 0.1)
            for _ in range(3):
                optimizer.zero_grad()
                loss = (model(x).flatten(1) - x).pow(2).mean()
                loss.backward()
                {clipping}
                optimizer.step()
            return loss.detach(), model[0].weight.detach(), model[0].running_var, type(model[0]).__name__
    """)


def test_a_lazy_layer_takes_its_size_from_a_checkpoint():
    assert_same("""
        def main(x):
            known = nn.Sequential(nn.ConvTranspose1d(3, 4, 1), nn.Conv1d(4, 2, 1, groups=2), nn.Linear(4, 2))
            lazy = nn.Sequential(nn.LazyConvTranspose1d(4, 1), nn.LazyConv1d(2, 1, groups=2), nn.LazyLinear(2))
            before = lazy[2].has_uninitialized_params()
            lazy.load_state_dict(known.state_dict())
            return before, torch.allclose(lazy(x[None]), known(x[None]), atol=1e-6), isinstance(lazy[2], nn.Linear)
    """)
