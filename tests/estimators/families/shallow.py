from feedfwd import ShallowClassifier, ShallowRegressor

ESTIMATORS = [
    ShallowRegressor(hidden=4, n_init=1, max_iter=8, random_state=0),
    ShallowClassifier(hidden=4, n_init=1, max_iter=8, random_state=0),
]

_OTHER_PATH = "repeats change the scaling and the held-out rows, and so the minimum that is found"
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": _OTHER_PATH,
    "check_sample_weight_equivalence_on_sparse_data": _OTHER_PATH,
}
