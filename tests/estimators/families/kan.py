from feedfwd import KANClassifier, KANRegressor

ESTIMATORS = [kind((2,), max_iter=12, random_state=0) for kind in (KANRegressor, KANClassifier)]

_HELD_OUT = "a repeated row changes the held-out rows and the smoothing, and a weight does not"
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": _HELD_OUT,
    "check_sample_weight_equivalence_on_sparse_data": _HELD_OUT,
}
