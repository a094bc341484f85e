import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from feedfwd.tables.reading import _decoding, _scan, _text, read_batches, read_table


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Save text or bytes, and read them back as a table, which a second pass must also give."""
    monkeypatch.setattr(_scan, "LARGE", 0)

    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        table = read_table(path, **options)
        assert_frame_equal(pd.concat(read_batches(path, **options), ignore_index=True), table)
        return table

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a short file take the route of a large one, a few rows to a batch."""
    monkeypatch.setattr(_decoding, "FIRST_BLOCK", 64)
    monkeypatch.setattr(_text, "BLOCK_BYTES_PER_COLUMN", 40)
