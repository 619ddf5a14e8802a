"""What rule examples cannot show: the tensor helpers refuse bad arguments, obey the seed and keep gradients."""

import numpy as np
import pytest

ms = pytest.importorskip("mindspore")

from rules.support.tensor import contractions, creation, decompositions, joining, sampling, shapes, solvers, sorting  # noqa: E402


def matrix():
    return ms.Tensor(np.arange(12, dtype=np.float32).reshape(3, 4))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: shapes.flatten(x, 2), IndexError, "out of range"),
        (lambda x: shapes.narrow(x, 1, 3, 2), IndexError, "do not fit"),
        (lambda x: shapes.unfold_dimension(x, 0, 4, 1), RuntimeError, "does not fit"),
        (lambda x: shapes.as_strided(x, (13,), (1,)), RuntimeError, "outside the tensor"),
        (lambda x: joining.split(x, [1, 1]), RuntimeError, "do not add up"),
        (lambda x: joining.roll(x, (1, 2), 0), RuntimeError, "one shift for each"),
        (lambda x: contractions.einsum("ijk->i", x), RuntimeError, "does not fit"),
        (lambda x: contractions.einsum("ij,jk", x), RuntimeError, "2 terms for 1"),
        (lambda x: sampling.multinomial(-x, 1), RuntimeError, "not negative"),
        (lambda x: sorting.quantile(x, 1.5), RuntimeError, "between 0 and 1"),
        (lambda x: creation.arange(3, 0), RuntimeError, "does not lead"),
        (lambda x: solvers.inv(x[:, :3] * 0), decompositions.LinAlgError, "Singular"),
        (lambda x: solvers.inv(x[:, :3].astype(ms.complex64)), NotImplementedError, "complex"),
    ],
)
def test_bad_arguments_raise(call, error, message):
    with pytest.raises(error, match=message):
        call(matrix())


def test_the_seed_governs_draws_that_numpy_makes():
    def draws(seed):
        ms.set_seed(seed)
        return [sampling.randperm(30).tolist() for _ in range(2)]

    first, second = draws(5)
    assert first != second
    assert draws(5) == [first, second]
    assert draws(6) != [first, second]


def test_a_clone_of_a_parameter_passes_the_gradient_on():
    weight = ms.Parameter(matrix(), name="weight")
    (gradient,) = ms.grad(lambda scale: (creation.clone(weight) * scale).sum(), None, [weight])(ms.Tensor(2.0))
    assert (gradient.asnumpy() == 2).all()
