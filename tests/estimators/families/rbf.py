from feedfwd import RBFClassifier, RBFRegressor

ESTIMATORS = [RBFRegressor(random_state=0), RBFClassifier(random_state=0)]
