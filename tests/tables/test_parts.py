import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import asdict
from pandas.testing import assert_frame_equal

import feedfwd as ff
from feedfwd.tables import tallies
from feedfwd.tables.encoding import Encoding
from feedfwd.tables.parts import mapped, shuffled_on_disk
from feedfwd.tables.tallies import Quantile

pytestmark = pytest.mark.usefixtures("small_memory")


@pytest.fixture(scope="module")
def table():
    """Sorted by `kind`, with each column's surprise in its last rows."""
    random, n = np.random.default_rng(0), 6000
    rows = np.arange(n)
    frame = pd.DataFrame(
        {
            "count": random.integers(0, 50, n).astype(object),
            "late_gap": pd.array(rows % 17, dtype="Int64"),
            "skewed": random.lognormal(size=n).round(5),
            "mostly_zero": (rows % 10 == 0) * 3,
            "only_at_the_end": np.where(rows >= n - 2, rows, np.nan),
            "flag": pd.array(rows % 3 == 0, dtype="boolean"),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rows // 5, "D"),
            "town": random.choice(["Ayr", "Ely", "Wye"], n),
            "id": [f"k{row}" for row in rows],
            "remark": [f"the pump number {row} was loud" for row in rows],
            "kind": np.repeat(["a", "b", "c"], n // 3),
        }
    )
    last = {"count": 2.5, "late_gap": None, "flag": None, "town": "Rye"}
    frame.loc[n - 1, list(last)] = list(last.values())
    frame.loc[n - 1, "day"] += pd.Timedelta(hours=5)
    return frame


@pytest.fixture(params=["table.csv", "table.csv.gz", "table.parquet"])
def path(request, table, tmp_path):
    path = tmp_path / request.param
    if path.suffix == ".parquet":
        table.astype({"count": float}).to_parquet(path)
    else:
        table.to_csv(path, index=False)
    return path


def test_batches_and_parts_hold_the_rows_of_read_table(path, tmp_path):
    whole, batches = ff.read_table(path), list(ff.read_batches(path))
    assert len(batches) > 3
    assert batches[0]["count"].dtype == float
    assert_frame_equal(pd.concat(batches, ignore_index=True), whole)

    parts = ff.read_parts(path, "kind", folder=tmp_path)
    assert len(parts) > 3
    assert list(tmp_path.iterdir()) == [path]
    for X, y in parts:
        assert X.dtypes.equals(whole.dtypes.drop("kind"))
        assert y.value_counts(normalize=True).between(0.2, 0.47).sum() == 3
    joined = pd.concat([X.assign(kind=y) for X, y in parts]).sort_index()
    assert_frame_equal(joined, pd.concat(batches))


@pytest.mark.parametrize("scaling", ["robust", "standard", "range", "none"])
def test_parts_are_encoded_as_the_whole_table(table, tmp_path, scaling):
    table.to_csv(path := tmp_path / "table.csv", index=False)
    whole = Encoding.fit(ff.read_table(path).drop(columns="kind"), scaling)
    in_parts = Encoding.fit_parts(mapped(lambda p: p[0], ff.read_parts(path, "kind")), scaling)
    assert (in_parts.names, in_parts.spelling) == (whole.names, whole.spelling)
    for ours, expected in zip(in_parts.columns, whole.columns, strict=True):
        assert type(ours) is type(expected)
        for field, value in asdict(expected).items():
            close = pytest.approx(value, rel=1e-12) if isinstance(value, float) else value
            assert getattr(ours, field) == close, (ours.name, field)


def test_identifiers_do_not_crowd_out_common_labels(monkeypatch):
    monkeypatch.setattr(tallies, "_COUNTED_LABELS", 40)
    parts = [
        pd.DataFrame({"label": ["a", "b"] * 10 + [f"{part}-{row}" for row in range(50)]})
        for part in "uvwxyz"
    ]
    (column,) = Encoding.fit_parts(parts, "robust").columns
    assert (column.levels, column.counts) == (("a", "b"), (60, 60))


@given(st.floats(0, 1), st.sampled_from([2, 50, 10**9]), st.integers(1, 12), st.integers(0, 9))
def test_a_quantile_is_exact_in_little_memory(share, n_different, n_parts, seed):
    values = np.random.default_rng(seed).integers(n_different, size=40_000).astype(float)
    quantile = Quantile(share)
    for part in np.array_split(values, n_parts):
        quantile.add(part)
    assert quantile.value() == pytest.approx(np.quantile(values, share), rel=1e-12)
    assert len(quantile._values) < 8000


def test_the_quantile_of_a_sorted_column_is_exact():
    runs = [(pa.table({"x": rows}), rows) for rows in np.split(np.arange(2_000_000), 50)]
    median = Quantile(0.5)
    for part in shuffled_on_disk(runs, part_rows=100_000):
        median.add(part["x"].to_numpy())
    assert median.value() == 999_999.5


def test_a_gap_in_the_target_is_refused_by_its_row_in_the_file(table, tmp_path):
    table.to_csv(path := tmp_path / "table.csv", index=False)
    with pytest.raises(ValueError, match=r"table\.csv: column 'late_gap'.* row 6001"):
        ff.read_parts(path, "late_gap")


def test_a_file_that_grows_between_two_passes_is_refused(table, tmp_path):
    table.to_csv(path := tmp_path / "table.csv", index=False)
    batches = ff.read_batches(path)
    table[:5].to_csv(path, index=False, header=False, mode="a")
    with pytest.raises(ValueError, match="changed while it was being read"):
        list(batches)
