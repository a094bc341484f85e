from feedfwd import PerceptronClassifier

ESTIMATORS = [PerceptronClassifier(max_iter=30, random_state=0)]

_ONE_LONG_STEP = "a weight makes one longer step, and repeats make a step for each mistake"
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": _ONE_LONG_STEP,
    "check_sample_weight_equivalence_on_sparse_data": _ONE_LONG_STEP,
}
