"""CatBoost and RealMLP with their default settings, given only what they need to take a table."""

import tempfile

import numpy as np


class _Peer:
    def __init__(self, classifies):
        self.classifies = classifies

    def fit(self, X, y):
        self.text = list(X.select_dtypes(exclude=["number", "bool"]))
        self.medians = X.drop(columns=self.text).median()
        self.model = self._fitted(self._prepare(X), y)
        self.classes_ = getattr(self.model, "classes_", None)
        return self

    def predict(self, X):
        return np.ravel(self.model.predict(self._prepare(X)))

    def predict_proba(self, X):
        return self.model.predict_proba(self._prepare(X))

    def _prepare(self, X):
        return X.assign(**{name: X[name].astype(str).fillna("missing") for name in self.text})


class CatBoost(_Peer):
    def _fitted(self, X, y):
        import catboost
        import torch

        kind = catboost.CatBoostClassifier if self.classifies else catboost.CatBoostRegressor
        one_hot = {"one_hot_max_size": 255} if self.classifies and y.nunique() > 2 else {}
        quiet = {"verbose": False, "allow_writing_files": False}
        model = kind(
            cat_features=self.text, thread_count=torch.get_num_threads(), **quiet, **one_hot
        )
        return model.fit(X, y)


class RealMLP(_Peer):
    def _fitted(self, X, y):
        import pytabkit

        with tempfile.TemporaryDirectory() as folder:
            options = {"device": "cpu", "random_state": 0, "verbosity": 0, "tmp_folder": folder}
            if self.classifies:
                options |= {"val_metric_name": "cross_entropy", "use_ls": False}
                return pytabkit.RealMLP_TD_Classifier(**options).fit(X, y.to_numpy())
            return pytabkit.RealMLP_TD_Regressor(**options).fit(X, y.to_numpy(float))

    def _prepare(self, X):
        X = super()._prepare(X).fillna(self.medians)
        return X.astype(dict.fromkeys(self.text, object))
