"""Weights that are loaded, initialised, pruned or swapped after their model was built."""

import pytest

from tests.helpers.programs import assert_same
from tests.helpers.scripts import assert_prints_same

STATE = '{"weight": x[:2].detach(), "bias": x[0, :2].detach()}'


@pytest.mark.parametrize(
    "keep",
    [
        "[weight.data for weight in layer.parameters()]",
        "{name: weight.detach().view(-1) for name, weight in layer.named_parameters()}",
        "layer.weight.data[0], layer.bias.detach()",
    ],
)
@pytest.mark.parametrize("change", [f"layer.load_state_dict({STATE})", "layer.apply(fill)"])
def test_a_kept_alias_sees_the_weights_new_values(keep, change):
    assert_same(f"""
        def fill(layer):
            if isinstance(layer, nn.Linear):
                nn.init.constant_(layer.weight, 3)
                layer.bias.data.zero_()

        def main(x):
            layer = nn.Linear(4, 2)
            kept = {keep}
            {change}
            return kept
    """)


def test_loading_and_initialising_stay_plain_where_only_copies_are_kept():
    code = assert_same(f"""
        def main(x):
            layer = nn.Linear(4, 2)
            nn.init.ones_(layer.weight)
            kept = layer.weight.data.clone()
            layer.load_state_dict({STATE})
            return kept, layer.weight
    """)
    assert "layer.load_state_dict(" in code and "layer.weight.set_data(" in code


def test_an_average_in_another_file_still_lands_after_resuming(tmp_path):
    files = {
        "average.py": """
            class Average:
                def __init__(self, model):
                    self.weights = []
                    for weight in model.parameters():
                        self.weights.append(weight.detach())

                def move_to(self, value):
                    for weight in self.weights:
                        weight.mul_(0.5).add_(value)
        """,
        "main.py": """
            import torch
            from average import Average

            model = torch.nn.Linear(2, 1, bias=False)
            average = Average(model)
            model.load_state_dict({"weight": torch.tensor([[2.0, 4.0]])})
            average.move_to(1)
            print(model.weight.tolist())
        """,
    }
    assert_prints_same(tmp_path, files)


@pytest.mark.parametrize("base", ["super().load_state_dict(", "nn.Module.load_state_dict(self, "])
def test_an_own_way_of_loading_runs_once(base):
    assert_same(f"""
        class Counting(nn.Module):
            def __init__(self):
                super().__init__()
                self.scale, self.loads = nn.Parameter(torch.ones(4)), 0

            def load_state_dict(self, state):
                self.loads += 1
                return {base}state, assign=True)

        def restore(model: nn.Module, state):
            model.load_state_dict(state)

        def main(x):
            model = Counting()
            [kept] = [weight.data for weight in model.parameters()]
            restore(model, {{"scale": x[0].detach()}})
            model.load_state_dict({{"scale": x[1].detach()}})
            return model.scale, model.loads, kept.shape
    """)


def test_weights_become_views_of_their_vector():
    assert_same("""
        def main(x):
            layer, vector = nn.Linear(3, 3), x.detach().flatten() * 2
            nn.utils.vector_to_parameters(vector, layer.parameters())
            vector.add_(1)
            optimizer = torch.optim.SGD(layer.parameters(), 0.1)
            layer(x[:, :3]).sum().backward()
            optimizer.step()
            return layer.weight, layer.bias
    """)


def test_pruned_layers_take_their_new_sizes():
    assert_same("""
        def main(x):
            model = nn.Sequential(nn.Conv2d(1, 4, 3, bias=False), nn.Flatten(), nn.Linear(8, 3, bias=False))
            conv, head = model[0], model[2]
            conv.weight = nn.Parameter(x[:2, :2].detach().reshape(2, 1, 1, 2))
            conv.out_channels -= 2
            conv.kernel_size = (1, 2)
            head.weight = nn.Parameter(torch.ones(2, 18))
            head.in_features, head.out_features = 18, 2
            return model(x[None, None]), conv.out_channels, head.in_features, head.out_features
    """)


def test_gradients_pass_through_a_call_with_adapted_weights():
    assert_same("""
        def main(x):
            layer = nn.Linear(4, 3, bias=False)
            layer.weight = nn.Parameter(x.detach() / 4)
            weights = dict(layer.named_parameters())
            loss = torch.func.functional_call(layer, weights, x).pow(2).sum()
            gradients = torch.autograd.grad(loss, list(weights.values()), create_graph=True)
            adapted = {name: one - 0.01 * gradient for (name, one), gradient in zip(weights.items(), gradients)}
            torch.func.functional_call(layer, adapted, (x,)).pow(2).sum().backward()
            return layer.weight, layer.weight.grad
    """)


def test_a_state_is_a_backup_for_weights_that_are_given_other_memory():
    assert_same("""
        def main(x):
            layer = nn.Linear(4, 3, bias=False)
            layer.weight.data = x.detach().clone()
            backup = layer.state_dict()
            layer.weight.data = layer.weight.data * 2
            doubled = layer(x)
            layer.load_state_dict(backup)
            return doubled, layer(x), backup
    """)


@pytest.mark.parametrize(("has_bias", "bias"), [(True, "None"), (False, "nn.Parameter(x[0, :2].detach())")])
def test_a_layer_is_given_a_bias_or_loses_it(has_bias, bias):
    assert_same(f"""
        def main(x):
            layer = nn.Linear(4, 2, bias={has_bias})
            nn.init.ones_(layer.weight)
            layer.register_parameter("bias", {bias})
            return layer(x), list(layer.state_dict())
    """)


@pytest.mark.parametrize(
    "cast", ["float()", "cpu().float()", "to(torch.float32)", "type_as(x)", "contiguous()", "double()"]
)
def test_a_cast_that_has_nothing_to_do_leaves_a_weight(cast):
    assert_same(f"""
        class Net(nn.Module):
            def __init__(self, x):
                super().__init__()
                self.direct = nn.Parameter(torch.ones(2)).{cast}
                made = nn.Parameter(torch.ones(2))
                made = made.{cast}
                self.named = made

        def main(x):
            return [name for name, _ in Net(x).named_parameters()]
    """)


def test_an_old_constructor_shares_an_array_of_its_dtype():
    assert_same("""
        def main(x):
            floats, doubles = np.zeros(3, np.float32), np.zeros(3)
            made = torch.Tensor(floats), torch.FloatTensor(floats), torch.Tensor(doubles), torch.DoubleTensor(doubles)
            floats += 1
            doubles += 2
            return made
    """)


def test_a_state_that_is_asked_for_the_weights_themselves_passes_gradients():
    assert_same("""
        def main(x):
            layer = nn.Linear(4, 3, bias=False)
            layer.weight.data = x.detach().clone()
            state = layer.state_dict(keep_vars=True)
            state["weight"].square().sum().backward()
            return layer.weight.grad
    """)


def test_moving_a_new_weight_needs_no_helper():
    code = assert_same("""
        def main(x):
            layer = nn.Module()
            layer.scale = nn.Parameter(torch.ones(2)).to(x.device)
            return [name for name, _ in layer.named_parameters()]
    """)
    assert "ms.Parameter(ops.ones(2))" in code and "cast_to" not in code
