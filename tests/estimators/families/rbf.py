from feedfwd import RBFClassifier, RBFRegressor

ESTIMATORS = [
    RBFRegressor(kernel="gaussian", random_state=0),
    RBFClassifier(kernel="matern", random_state=0),
]

_WEIGHT_IS_PRECISION = "a weight scales a row's noise; repeats also count as evidence of its size"
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": _WEIGHT_IS_PRECISION,
    "check_sample_weight_equivalence_on_sparse_data": _WEIGHT_IS_PRECISION,
}
