import pytest

from feedfwd.tables.reading import _decoding, _text, read_table


@pytest.fixture
def read(tmp_path):
    """Save text or bytes, and read them back as a table."""

    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a short file take the route of a large one, a few rows to a batch."""
    monkeypatch.setattr(_decoding, "FIRST_BLOCK", 64)
    monkeypatch.setattr(_text, "BLOCK_BYTES_PER_COLUMN", 40)
