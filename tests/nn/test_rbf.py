import copy
import pickle

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from feedfwd.functional.radial import KERNELS
from feedfwd.nn import RBF

TEXTBOOK = {
    "gaussian": lambda r: torch.exp(-(r**2) / 2),
    "matern": lambda r: (1 + 3**0.5 * r) * torch.exp(-(3**0.5) * r),
    "thin_plate": lambda r: torch.xlogy(r**2, r),
    "cubic": lambda r: r**3,
    "multiquadric": lambda r: -torch.sqrt(1 + r**2),
}


def random_rbf(*sizes, kernel, seed=0):
    generator = torch.Generator().manual_seed(seed)
    rbf = RBF(*sizes, kernel=kernel, generator=generator).double()
    for values in (rbf.log_widths, rbf.log_column_widths, rbf.origin):
        values.data.uniform_(-0.5, 0.5, generator=generator)
    return rbf, generator


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.sampled_from(list(KERNELS)),
    st.tuples(st.integers(1, 4), st.integers(1, 7), st.integers(1, 3)),
    st.lists(st.integers(0, 3), max_size=3),
)
def test_responses_follow_the_textbook_on_any_shape(kernel, sizes, batch):
    rbf, generator = random_rbf(*sizes, kernel=kernel)
    x = torch.randn(*batch, sizes[0], generator=generator, dtype=torch.float64)
    r = ((x[..., None, :] - rbf.centers) / rbf.widths).norm(dim=-1)
    torch.testing.assert_close(rbf.features(x)[..., : sizes[1]], TEXTBOOK[kernel](r))
    assert rbf(x).shape == (*batch, sizes[2])


@pytest.mark.parametrize("kernel", KERNELS)
def test_blocks_without_gradients_give_the_same_outputs(kernel):
    rbf, generator = random_rbf(3, 701, 2, kernel=kernel)
    x = torch.randn(5, 203, 3, generator=generator, dtype=torch.float64)
    with torch.no_grad():
        in_blocks, mapped = rbf(x), torch.func.vmap(rbf)(x[None])[0]
    torch.testing.assert_close(in_blocks, rbf(x))
    torch.testing.assert_close(mapped, rbf(x))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_every_parameter_has_a_finite_gradient_at_a_centre(kernel, dtype):
    rbf = random_rbf(2, 6, 1, kernel=kernel)[0].to(dtype)
    x = rbf.centers.detach().clone().requires_grad_()
    for gradient in torch.autograd.grad(rbf(x).square().sum(), [x, *rbf.parameters()]):
        assert gradient.isfinite().all()
        assert 0 < gradient.abs().max() < 1e5


@pytest.mark.parametrize("kernel", KERNELS)
def test_first_and_second_derivatives_match_differences(kernel):
    rbf, generator = random_rbf(2, 3, 1, kernel=kernel)
    x = torch.randn(2, 2, generator=generator, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(rbf, [x])
    assert torch.autograd.gradgradcheck(rbf, [x])
    jacobians = torch.func.vmap(torch.func.jacrev(rbf))(x)
    torch.testing.assert_close(jacobians[:, 0], torch.autograd.grad(rbf(x).sum(), x)[0])


@pytest.mark.parametrize("kernel", ["gaussian", "matern"])
def test_far_from_every_centre_the_output_is_the_bias(kernel):
    rbf, _ = random_rbf(1, 20, 1, kernel=kernel)
    assert torch.equal(rbf(torch.tensor([1e3], dtype=torch.float64)), rbf.linear.bias)


def test_copies_and_rebuilds_agree():
    rbf, generator = random_rbf(2, 4, 1, kernel="cubic")
    x = torch.randn(3, 2, generator=generator, dtype=torch.float64)
    expected = rbf(x)
    with torch.device("meta"):
        rebuilt = RBF(**rbf.config())
    rebuilt.load_state_dict(rbf.state_dict(), assign=True)
    for other in (rebuilt, copy.deepcopy(rbf), pickle.loads(pickle.dumps(rbf))):
        assert torch.equal(other(x), expected)


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="sizes must be positive"):
        RBF(1, 0, 1)
    with pytest.raises(ValueError, match="kernel must be one of"):
        RBF(1, 2, 1, kernel="bump")
    with pytest.raises(ValueError, match="last axis of x must have size 3"):
        random_rbf(3, 2, 1, kernel="gaussian")[0](torch.zeros(5, 1))
