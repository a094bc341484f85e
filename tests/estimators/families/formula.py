from feedfwd import FormulaRegressor

ESTIMATORS = [FormulaRegressor(max_iter=1, random_state=0)]

_WEIGHT_IS_PRECISION = "a weight scales a row's noise; repeats also pay for a longer formula"
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": _WEIGHT_IS_PRECISION,
    "check_sample_weight_equivalence_on_sparse_data": _WEIGHT_IS_PRECISION,
    "test_several_targets": "a formula has one target",
}
