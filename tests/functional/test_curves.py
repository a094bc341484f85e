import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from feedfwd.functional.curves import locate

whole = st.integers(-50, 50)


@given(st.lists(whole, min_size=2, max_size=9, unique=True), st.lists(whole, min_size=1))
def test_locate_agrees_with_numpy(knots, values):
    knots = sorted(knots)
    found = sum(locate(torch.tensor([values]).double(), torch.tensor([knots]).double()))
    np.testing.assert_allclose(found[0], np.interp(values, knots, range(len(knots))), atol=1e-12)
