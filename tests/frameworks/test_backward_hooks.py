"""Hooks see and change gradients, the scaler skips bad steps, and gradient modes hold inside generators."""

import pytest

from tests.helpers.converting import converted
from tests.helpers.programs import assert_same, value_of

NET = """
def seeded(model):
    with torch.no_grad():
        for weight in model.parameters():
            weight.copy_(torch.arange(weight.numel()).float().sin().reshape(weight.shape))
    return model

def net():
    features = nn.Sequential(nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.ReLU())
    return seeded(nn.Sequential(features, nn.Flatten(), nn.Linear(12, 3)))
"""


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("register", ["register_full_backward_hook", "register_backward_hook"])
def test_grad_cam_and_guided_backpropagation(register):
    assert_same(f"""{NET}
class Explainer:
    def __init__(self, model):
        self.seen, self.handles = [], []
        for name, layer in model.named_modules():
            if name in ("0", "0.0", "0.1", "2"):
                self.handles.append(layer.{register}(self.keep))
            elif isinstance(layer, nn.ReLU):
                self.handles.append(layer.{register}(lambda m, into, out: (torch.clamp(into[0], min=0.0),)))

    def keep(self, layer, grad_input, grad_output):
        self.seen.append(grad_output[0].detach())
        if isinstance(layer, nn.BatchNorm2d):
            self.seen.append(grad_input[0])

def main(x):
    model, found = net().eval(), []
    explainer = Explainer(model)
    for wanted in (False, True, True):
        image = x.reshape(1, 1, 3, 4).clone().requires_grad_(wanted)
        model(image)[0, 1].backward()
        found.append(image.grad)
        for handle in explainer.handles if wanted else ():
            handle.remove()
    return found, sorted(explainer.seen, key=lambda g: (g.shape, g.abs().sum().item())), model[0][0].weight.grad
""")


def test_several_inputs_and_outputs_in_a_textbook_step():
    assert_same(f"""{NET}
class Both(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, a, factor, b):
        return self.fc(a) * factor, "text", a * b

def main(x):
    first, both, seen = seeded(nn.Linear(4, 4)), seeded(Both()), []
    both.register_full_backward_hook(lambda m, into, out: seen.append([into, out]))
    both.register_full_backward_hook(lambda m, into, out: (into[0] * 2, None, None), prepend=True)
    both.register_full_backward_pre_hook(lambda m, out: (out[0] + 1, None, out[2]))
    both.register_forward_hook(lambda m, inputs, out: (out[0] * 3, *out[1:]))
    first.weight.register_hook(lambda grad: grad.clamp(-1, 1))
    optimizer = torch.optim.SGD([*first.parameters(), *both.parameters()], 0.01)
    for _ in range(2):
        optimizer.zero_grad()
        loss = both(both(first(x), 2.0, x)[0], 0.5, x)[0].mean()
        loss.backward()
        optimizer.step()
    with torch.no_grad():
        return seen, both(first(x), 1.0, x)
""")


def test_what_a_legacy_hook_cannot_be_given_raises():
    result = converted("""
        def attempt():
            block = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
            block.register_backward_hook(lambda m, into, out: print(into[0]))
            try:
                block(torch.ones(1, 2)).sum().backward()
            except Exception as error:
                return str(error)
    """)
    assert "register_full_backward_hook" in value_of("attempt()", result.code, result.support)


def test_the_scaler_skips_steps_and_resumes():
    assert_same(f"""{NET}
def main(x):
    models = [seeded(nn.Linear(4, 2)), seeded(nn.Linear(4, 2))]
    optimizers = [torch.optim.Adam(model.parameters(), 0.1) for model in models]
    scaler, found = torch.amp.GradScaler("cpu", 8.0, 4.0, 0.25, 2), []
    for step, factor in enumerate([1.0, float("nan"), 1.0, 1.0, 1e38, 1.0]):
        for model, optimizer, weight in zip(models, optimizers, (factor, 1.0)):
            optimizer.zero_grad()
            scaler.scale(model(x).pow(2).mean() * weight).backward()
        found.append(models[1].bias.grad.clone())
        scaler.unscale_(optimizers[0])
        nn.utils.clip_grad_norm_(models[0].parameters(), 1.0)
        for optimizer in optimizers:
            scaler.step(optimizer)
        scaler.update()
        state, scaler = scaler.state_dict(), torch.amp.GradScaler(device="cpu")
        scaler.load_state_dict(state)
        found.append(state)
    return found, [model.weight.detach() for model in models]
""")


def test_a_gradient_mode_holds_only_while_its_generator_runs():
    assert_same("""
        seen = []

        @torch.no_grad()
        def steps():
            try:
                seen.append((yield torch.is_grad_enabled()))
                yield torch.is_grad_enabled()
            except KeyError:
                yield "caught", torch.is_grad_enabled()
            finally:
                seen.append(torch.is_grad_enabled())

        def main(x):
            run = steps()
            found = [next(run), torch.is_grad_enabled(), run.send(5), run.throw(KeyError()), torch.is_grad_enabled()]
            run.close()
            return found, list(steps()), seen, torch.is_grad_enabled()
    """)


def test_a_retained_gradient_is_kept_once_and_after_all_hooks():
    assert_same("""
        def main(x):
            hidden = nn.Parameter(x) * 2
            tripling = hidden.register_hook(lambda gradient: gradient * 3)
            hidden.retain_grad()
            hidden.register_hook(lambda gradient: gradient + 1)
            hidden.retain_grad()
            loss = (hidden * hidden).sum()
            loss.backward(retain_graph=True)
            first = hidden.grad.clone()
            tripling.remove()
            loss.backward()
            return first, hidden.grad
    """)


@pytest.mark.parametrize("write", ["hidden += x * hidden.detach()", "F.relu(hidden, inplace=True)", "hidden[0] = 3"])
def test_a_retained_gradient_is_that_of_the_newest_values(write):
    assert_same(f"""
        def main(x):
            weight = nn.Parameter(x)
            hidden = weight * 2
            hidden.retain_grad()
            {write}
            (hidden * (hidden + 1)).sum().backward()
            return hidden.grad, weight.grad
    """)
