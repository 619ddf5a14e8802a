"""Jacobians and Hessians pass gradients on to weights."""

from tests.helpers.programs import assert_same


def test_a_penalty_on_a_jacobian_reaches_the_weights():
    assert_same("""
        from torch.autograd.functional import hessian, jacobian, jvp

        def main(x):
            weight = nn.Parameter(x.clone())
            function = lambda point: (weight @ point).sin()
            penalty = jacobian(function, x[0], create_graph=True).pow(2).sum()
            penalty = penalty + jvp(function, x[0], x[1], create_graph=True)[1].sum()
            penalty.backward()
            with torch.no_grad():
                return weight.grad, hessian(lambda point: function(point).sum(), x[2]), hessian(torch.sum, x[0])
    """)
