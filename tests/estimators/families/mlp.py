from feedfwd import MLPClassifier, MLPRegressor

ESTIMATORS = [
    kind(16, members=2, max_iter=40, learning_rate=0.04, random_state=0)
    for kind in (MLPRegressor, MLPClassifier)
]

_BATCHES = "a repeated row changes the batches and the held-out rows, and a weight does not"
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": _BATCHES,
    "check_sample_weight_equivalence_on_sparse_data": _BATCHES,
}
