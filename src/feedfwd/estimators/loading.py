"""Finding an estimator by name, and opening a saved one."""

import os
from importlib import import_module
from typing import Any

from feedfwd.estimators.base import Estimator
from feedfwd.storage.model_file import read_model

FAMILIES = {
    "mlp": ("MLPRegressor", "MLPClassifier"),
    "shallow": ("ShallowRegressor", "ShallowClassifier"),
    "kan": ("KANRegressor", "KANClassifier"),
    "rbf": ("RBFRegressor", "RBFClassifier"),
    "perceptron": (None, "PerceptronClassifier"),
    "formula": ("FormulaRegressor", None),
}
"""Each family's regressor and classifier, which live in the module of that name."""


def estimator_class(family: str, *, classifies: bool) -> type[Estimator]:
    name = FAMILIES[family][classifies]
    if name is None:
        does, needed = ("numbers", "classes") if classifies else ("classes", "numbers")
        raise ValueError(f"the {family} predicts {does}, but the target holds {needed}")
    return getattr(import_module(f"feedfwd.estimators.{family}"), name)


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `save` wrote to `path`. Loading runs no code from the file."""
    return read_model(path, lambda name: _class_named(name)._restore)


def _class_named(name: str) -> type[Estimator]:
    for family, names in FAMILIES.items():
        if name in names:
            return estimator_class(family, classifies=name == names[1])
    raise KeyError(name)
