import pytest
import torch

import feedfwd as ff


def test_the_default_block_is_linear_norm_gelu_dropout():
    kinds = [type(layer).__name__ for layer in ff.nn.MLP(3, [4], 2).body]
    assert kinds == ["Linear", "LayerNorm", "GELU", "Dropout"]


@pytest.mark.parametrize("norm", ["layer", "rms", "batch", None])
def test_leading_dimensions_are_a_batch(norm):
    mlp = ff.nn.MLP(3, [8, 5], 2, activation="tanh", norm=norm, dropout=0)
    x = torch.randn(4, 6, 3)
    torch.testing.assert_close(mlp(x), mlp(x.flatten(0, 1)).view(4, 6, 2))
    assert mlp.eval()(x[0, 0]).shape == (2,)


@pytest.mark.parametrize("option", [{"activation": "swish"}, {"norm": "group"}])
def test_an_unknown_option_lists_the_known_ones(option):
    with pytest.raises(ValueError, match="one of"):
        ff.nn.MLP(3, [4], 2, **option)


def test_the_ensemble_has_the_gradients_of_its_function():
    generator = torch.Generator().manual_seed(0)
    ensemble = ff.nn.MLPEnsemble(3, [5, 5], 2, members=3, n_curved=2, intervals=8).double()
    for parameter in ensemble.parameters():
        parameter.data.normal_(generator=generator)
    x = torch.randn(2, 4, 3, dtype=torch.float64, generator=generator) * 2
    assert torch.autograd.gradcheck(ensemble, x.requires_grad_())


def test_many_float64_rows_of_tanh_give_the_same_without_gradients_and_leave_hooks_their_values():
    generator = torch.Generator().manual_seed(0)
    mlp = ff.nn.MLP(3, [8, 8], 2, activation="tanh", generator=generator).double().eval()
    x = torch.randn(600, 3, generator=generator, dtype=torch.float64) * 5
    expected, normed, seen = mlp(x), mlp.body[:2](x), []
    with torch.no_grad():
        torch.testing.assert_close(mlp(x), expected, rtol=0, atol=1e-14)
        mlp.body[1].register_forward_hook(lambda part, arguments, result: seen.append(result))
        mlp(x)
    assert torch.equal(seen[0], normed)


def test_an_ensemble_gives_the_same_for_many_rows_without_gradients():
    generator = torch.Generator().manual_seed(0)
    ensemble = ff.nn.MLPEnsemble(3, [4], 2, members=2, n_curved=2, generator=generator)
    torch.nn.init.normal_(ensemble.weights[-1], generator=generator)
    x = torch.randn(2500, 3, generator=generator)
    expected = ensemble(x)
    with torch.no_grad():
        torch.testing.assert_close(ensemble(x), expected)
