import ast
import ctypes
import math
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from every_estimator import mixed_table
from exported import STRICT, assert_close, compiled, needs_compiler, run_c
from hypothesis import given
from hypothesis import strategies as st

import feedfwd as ff
from feedfwd.exporters.description import quoted

TEXTS = ['*/ x"', "/* ??/", "back\\", "two\nlines\r", "温度 \u202e", "%s\t7"]


@pytest.fixture(scope="module")
def mlp():
    model = ff.MLPClassifier((20, 20), members=2, max_iter=5, random_state=0)
    X, y = mixed_table(model)
    return model.fit(X, y), X


@given(st.text(st.sampled_from('*/?\\"\n\r7 é\u202e') | st.characters(codec="utf-8")))
def test_quoted_text_reads_back_and_cannot_leave_a_comment(text):
    for literal in (quoted(text), quoted(text, only_ascii=True)):
        assert literal.isprintable()
        assert not re.search(r"\*/|/\*|\?\?", literal)
    in_python = re.sub(r"\\(.)", lambda m: "?" if m[1] == "?" else m[0], literal)
    assert ast.literal_eval(f"b{in_python}").decode() == text


@needs_compiler
def test_names_categories_and_labels_stay_text(tmp_path):
    X = pd.DataFrame({name: np.roll(TEXTS * 5, shift) for shift, name in enumerate(TEXTS)})
    model = ff.PerceptronClassifier(random_state=0).fit(X, TEXTS * 5)
    ff.export(model, tmp_path / "my model.c")
    library = compiled(tmp_path / "my model.c")
    library.my_model_code.restype, library.my_model_label.restype = ctypes.c_double, ctypes.c_char_p
    for cells, label in zip(X.to_numpy()[:6], TEXTS, strict=True):
        row = np.array([library.my_model_code(i, cell.encode()) for i, cell in enumerate(cells)])
        out = np.empty(len(TEXTS))
        library.my_model_predict(row.ctypes, out.ctypes)
        assert library.my_model_label(out.ctypes).decode() == label
        assert model.classes_[library.my_model_class(out.ctypes)] == label
    assert [library.my_model_code(0, text) for text in (b"back", b"back\\x", b"")] == [-1] * 3
    assert math.isnan(library.my_model_code(0, None))


def test_the_header_says_what_a_row_holds(mlp, tmp_path):
    written = ff.export(mlp[0], tmp_path / "fruit.c")
    header = (tmp_path / "fruit.h").read_text("utf-8")
    for pattern in (
        r'row\[2\]  "colour": category\n \* +0  "green"\n \* +1  "red"\n \* +-1  any other',
        r'row\[4\]  "picked": date, as seconds since 1970',
        "NaN is a gap",
        r'out\[1\]  probability of "ripe"',
        f"Weights: {written.weight_bytes} bytes",
        f"Stack: {written.stack_bytes} bytes",
        "#define FRUIT_N_COLUMNS 5",
    ):
        assert re.search(pattern, header), pattern


@needs_compiler
def test_the_stated_memory_is_true_and_only_libm_is_needed(mlp, tmp_path):
    written = ff.export(mlp[0], tmp_path / "model.c")
    flags = ["-Os", "-fstack-usage", "-fno-stack-protector", "-fno-builtin"]
    subprocess.run(["cc", *STRICT, *flags, "-c", "model.c"], cwd=tmp_path, check=True)
    stack = int(re.search(r"model_predict\s+(\d+)", (tmp_path / "model.su").read_text())[1])
    assert written.stack_bytes / 2 < stack <= written.stack_bytes
    assert written.weight_bytes < (tmp_path / "model.o").stat().st_size < 1.3 * written.weight_bytes
    needed = subprocess.check_output(["nm", "-u", "model.o"], cwd=tmp_path, text=True)
    assert set(re.findall(r"\b_?([a-z]\w+)$", needed, re.MULTILINE)) == {"expf", "fmod", "sqrtf"}


@needs_compiler
def test_gaps_are_seen_under_fast_math(mlp, tmp_path):
    model, X = mlp
    ff.export(model, tmp_path / "model.c")
    # Linking with -ffast-math itself could switch off denormals in this whole process.
    found = run_c(tmp_path / "model.c", model.encoding_.read(X), 2, "-O2", "-ffinite-math-only")
    assert_close(found, model.predict_proba(X))


def test_only_a_header_of_ours_is_replaced(mlp, tmp_path):
    source, header = tmp_path / "model.c", tmp_path / "model.h"
    ff.export(mlp[0], source)
    ff.export(mlp[0], source, precision="float64")
    assert "in float64" in header.read_text("utf-8")
    header.write_text("int mine;")
    before = source.read_bytes()
    with pytest.raises(ValueError, match=r"model\.h was not written by feedfwd"):
        ff.export(mlp[0], source)
    assert (header.read_text(), source.read_bytes()) == ("int mine;", before)
    assert sorted(tmp_path.iterdir()) == [source, header]


def test_a_name_that_cannot_be_included_is_refused(mlp, tmp_path):
    with pytest.raises(ValueError, match="no quote"):
        ff.export(mlp[0], tmp_path / 'a"b.c')
