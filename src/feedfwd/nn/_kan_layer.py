"""One layer of a Kolmogorov-Arnold network."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, get_args

import torch
from torch import Tensor, nn

from feedfwd._kernels.kan import kan
from feedfwd.functional.bases import Basis, expand
from feedfwd.nn._linear import uniform_parameter
from feedfwd.nn._shapes import check_last_axis
from feedfwd.nn._storable import Storable

# `fit_grid` matches the old function at this many quantiles of the data for each basis function,
# and at as many even steps. The steps only settle what the data leaves open, so they weigh little.
_POINTS_PER_BASIS = 8
_STEP_WEIGHT = 1e-3
# A column that spans fewer floating-point steps than this is constant but for rounding.
_MIN_SPAN_IN_STEPS = 4


class KANLayer(Storable):
    """A replacement for `nn.Linear` that learns a function on each edge instead of a weight.

    Output `o` is `bias[o]` plus, over the inputs `i`,
    `features(x)[i] @ coefficients[i, :, o] + silu(x[i]) * silu_weight[i, o]`.
    Outside its grid, which runs from `low[i]` to `high[i]`, a spline continues as a line.

    Args:
        in_features: Size of the last axis of the input.
        out_features: Size of the last axis of the output.
        grid: Number of equal intervals. An edge has `grid + order` basis functions.
        order: Degree of the splines.
        basis: "spline" for B-splines, or "gaussian" for `exp(-(distance / interval)^2)` around
            the points where those splines peak; with `order=1` these are the knots.
        grid_range: Where every input's grid starts and ends, until `fit_grid` moves it.
        masked: Start with the `mask` buffer that `remove_edges` adds, to load a pruned layer.
        generator: Source of the initial weights; by default torch's own.

    Shape:
        (..., in_features) to (..., out_features).

    Examples:
        >>> layer = KANLayer(64, 32, grid=5)
        >>> layer(torch.zeros(8, 100, 64)).shape
        torch.Size([8, 100, 32])
        >>> layer.coefficients.shape
        torch.Size([64, 8, 32])
    """

    low: Tensor
    high: Tensor
    mask: Tensor | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        grid: int = 5,
        *,
        order: int = 3,
        basis: Basis = "spline",
        grid_range: Sequence[float] = (-1.0, 1.0),
        masked: bool = False,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        _require_positive(
            in_features=in_features, out_features=out_features, grid=grid, order=order
        )
        if basis not in get_args(Basis):
            raise ValueError(f"basis must be one of {list(get_args(Basis))}, got {basis!r}")
        if len(grid_range) != 2 or not -math.inf < grid_range[0] < grid_range[1] < math.inf:
            raise ValueError(f"grid_range must be two finite rising numbers, got {grid_range}")
        self.in_features = in_features
        self.out_features = out_features
        self.grid = grid
        self.order = order
        self.basis = basis

        # The SiLU term starts as `nn.Linear` does, and the expansion as a ripple on top of it.
        bound, uniform = in_features**-0.5, partial(uniform_parameter, generator=generator)
        self.coefficients = uniform(in_features, self.n_basis, out_features, bound=bound / 4)
        self.silu_weight = uniform(in_features, out_features, bound=bound)
        self.bias = uniform(out_features, bound=bound)
        self.register_buffer("low", torch.full((in_features,), float(grid_range[0])))
        self.register_buffer("high", torch.full((in_features,), float(grid_range[1])))
        mask = torch.ones(in_features, out_features, dtype=torch.bool) if masked else None
        self.register_buffer("mask", mask)

    @property
    def n_basis(self) -> int:
        """Number of basis functions on each edge."""
        return self.grid + self.order

    def forward(self, x: Tensor) -> Tensor:
        check_last_axis(x, self.in_features)
        tensors = *self._live_weights(), self.bias, self.low, self.high
        return kan(x, *tensors, order=self.order, basis=self.basis)

    def features(self, x: Tensor) -> Tensor:
        """Every basis function's value: (..., in_features) to (..., in_features, n_basis)."""
        check_last_axis(x, self.in_features)
        return self._expand(x, self.low, self.high, self.grid).to(self.coefficients.dtype)

    def edge_values(self, x: Tensor) -> Tensor:
        """Every edge's function, with its SiLU term: (..., in_features, out_features).

        The output is their sum over the inputs, plus `bias`.
        """
        coefficients, silu_weight = self._live_weights()
        expansion = torch.einsum("...ib,ibo->...io", self.features(x), coefficients)
        return expansion + nn.functional.silu(x)[..., None] * silu_weight

    @torch.no_grad()
    def remove_edges(self, removed: Tensor) -> None:
        """Zero the edges where `removed`, (in_features, out_features), is true, for good."""
        if removed.shape != self.silu_weight.shape or removed.dtype != torch.bool:
            raise ValueError(
                f"removed must be booleans of shape {tuple(self.silu_weight.shape)}, "
                f"got {removed.dtype} of shape {tuple(removed.shape)}"
            )
        self.coefficients.masked_fill_(removed[:, None], 0)
        self.silu_weight.masked_fill_(removed, 0)
        self.mask = ~removed if self.mask is None else self.mask & ~removed

    @torch.no_grad()
    def fit_grid(self, x: Tensor | None, grid: int | None = None) -> None:
        """Move each input's grid to the range of `x`, and give it `grid` intervals.

        The coefficients are refitted by least squares, so that the function changes as little as
        the new grid allows: not at all for splines whose intervals are only subdivided. A constant
        column keeps its range, and `x=None` keeps all. If `grid` changes, `coefficients` becomes
        a new parameter, which an existing optimiser does not hold.

        Examples:
            >>> layer, x = KANLayer(2, 3), torch.rand(100, 2)
            >>> layer.fit_grid(x)
            >>> before = layer(x)
            >>> layer.fit_grid(x, grid=20)
            >>> torch.allclose(layer(x), before, atol=1e-5)
            True
        """
        grid = self.grid if grid is None else grid
        _require_positive(grid=grid)
        count = _POINTS_PER_BASIS * (max(grid, self.grid) + self.order)
        fractions = torch.linspace(0, 1, count, dtype=torch.float64, device=self.low.device)
        if x is None:
            data = torch.lerp(self.low.double(), self.high.double(), fractions[:, None])
        else:
            data = self._quantiles(x, fractions)
        low, high = data[0].to(self.low), data[-1].to(self.high)
        precision = torch.finfo(low.dtype)
        rounding = _MIN_SPAN_IN_STEPS * precision.eps * torch.maximum(low.abs(), high.abs())
        varies = high - low > rounding + grid * precision.tiny
        low, high = low.where(varies, self.low), high.where(varies, self.high)
        if grid == self.grid and low.equal(self.low) and high.equal(self.high):
            return

        steps = torch.lerp(low.double(), high.double(), fractions[:, None])

        def design(low: Tensor, high: Tensor, grid: int) -> Tensor:
            values = self._expand(torch.cat([data, steps]), low.double(), high.double(), grid)
            values[count:] *= _STEP_WEIGHT
            return values.transpose(0, 1)

        # The steps give the design full rank, so plain QR will do.
        new, old = design(low, high, grid), design(self.low, self.high, self.grid)
        change = torch.linalg.lstsq(new, old, driver="gels").solution
        coefficients = (change @ self.coefficients.double()).to(self.coefficients.dtype)
        if grid == self.grid:
            self.coefficients.copy_(coefficients)
        else:
            self.coefficients = nn.Parameter(coefficients, self.coefficients.requires_grad)
        self.low.copy_(low)
        self.high.copy_(high)
        self.grid = grid

    def select(self, inputs: Sequence[int] | Tensor, outputs: Sequence[int] | Tensor) -> "KANLayer":
        """A new layer with copies of the edges from `inputs` to `outputs`: indices or masks.

        Examples:
            >>> KANLayer(4, 3).select([0, 2], [1])
            KANLayer(in_features=2, out_features=1, grid=5, order=3, basis='spline', masked=False)
        """
        with torch.no_grad():
            state = {
                "coefficients": self.coefficients[inputs, ...][..., outputs].contiguous(),
                "silu_weight": self.silu_weight[inputs, ...][..., outputs].contiguous(),
                "bias": self.bias[outputs, ...],
                "low": self.low[inputs, ...],
                "high": self.high[inputs, ...],
            }
        if self.mask is not None:
            state["mask"] = self.mask[inputs, ...][..., outputs].contiguous()
        config = self.config()
        config |= {"in_features": len(state["low"]), "out_features": len(state["bias"])}
        with torch.device("meta"):
            layer = KANLayer(**config)
        layer.load_state_dict(state, assign=True)
        return layer.train(self.training)

    def config(self) -> dict[str, Any]:
        names = ("in_features", "out_features", "grid", "order", "basis")
        return {name: getattr(self, name) for name in names} | {"masked": self.mask is not None}

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.config().items())

    def _live_weights(self) -> tuple[Tensor, Tensor]:
        """`coefficients` and `silu_weight`, such that a removed edge gets no gradient."""
        if self.mask is None:
            return self.coefficients, self.silu_weight
        return self.coefficients * self.mask[:, None], self.silu_weight * self.mask

    def _expand(self, x: Tensor, low: Tensor, high: Tensor, grid: int) -> Tensor:
        return expand(x, low, high, grid=grid, order=self.order, basis=self.basis)

    def _quantiles(self, x: Tensor, fractions: Tensor) -> Tensor:
        """Values of each column of `x` at these fractions of its sorted rows, in float64."""
        check_last_axis(x, self.in_features)
        rows = x.reshape(-1, self.in_features)
        if len(rows) == 0:
            raise ValueError("x must have at least one row, got none")
        if not rows.isfinite().all():
            row, column = rows.isfinite().logical_not().nonzero()[0].tolist()
            raise ValueError(
                f"x must be finite, got {rows[row, column]} in row {row}, column {column}"
            )
        return rows.sort(0).values[(fractions * (len(rows) - 1)).round().long()].double()


def _require_positive(**sizes: int) -> None:
    for name, size in sizes.items():
        if size < 1:
            raise ValueError(f"{name} must be at least 1, got {size}")
