"""Files that a release wrote must open in every later one. Never rewrite those in `saved/`.

Run as a script, this saves each estimator that has no file yet for the current format version.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from every_estimator import ESTIMATORS, mixed_table, outputs
from sklearn.base import clone

import feedfwd as ff
from feedfwd.storage.model_file import FORMAT_VERSION

SAVED = Path(__file__).with_name("saved")


def path_for(estimator):
    return SAVED / f"v{FORMAT_VERSION}-{type(estimator).__name__}.ffwd"


def test_every_kind_is_saved():
    assert [path.name for path in map(path_for, ESTIMATORS) if not path.exists()] == []


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.ffwd")), ids=lambda path: path.stem)
def test_a_saved_model_predicts_as_it_did(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    actual = outputs(ff.load(path), expected["rows"])
    np.testing.assert_allclose(actual, expected["outputs"], rtol=1e-4, atol=1e-5)


def test_loading_imports_no_compiler():
    program = (
        "import sys, feedfwd; [feedfwd.load(path) for path in sys.argv[1:]];"
        "print(*{'numba', 'sympy', 'torch._dynamo'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", program, *SAVED.glob("*.ffwd")]
    assert subprocess.check_output(command, text=True).split() == []


if __name__ == "__main__":
    ROWS = [[0.5, 51.0, "red", True, "2021-03-04T05:00"], [-0.7, None, "new", False, "2024-12-31"]]
    for estimator in ESTIMATORS:
        if not path_for(estimator).exists():
            model = clone(estimator).fit(*mixed_table(estimator))
            model.save(path_for(estimator))
            record = {"rows": ROWS, "outputs": outputs(model, ROWS).tolist()}
            path_for(estimator).with_suffix(".json").write_text(json.dumps(record) + "\n")
