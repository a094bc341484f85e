"""Writing a table that is safe to open in a spreadsheet."""

import gzip
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import IO, Literal, cast

import pyarrow as pa
import pyarrow.compute as pc

Format = Literal["csv", "tsv", "parquet"]

_CHUNK_ROWS = 2**16
_STARTS_FORMULA = r"^(?:\s*[-+=@]|[\t\r])"
# A sign before nothing but a number, or by itself, does nothing.
_HARMLESS = r"^ *[-+]+(?:\p{Sc}?[\d.,'\pZ]+(?:[eE][-+]?\d+)? ?[%\p{Sc}]?)? *$"


def format_of(path: Path) -> Format:
    """The format that a file's name asks for: CSV, unless it says otherwise."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls", ".ods", ".json", ".ffwd", ".zip"):
        raise ValueError(f"a table is written as .csv, .tsv or .parquet, got {path}")
    return "parquet" if suffix == ".parquet" else "tsv" if suffix == ".tsv" else "csv"


def write_tables(tables: Iterable[pa.Table], file: IO[bytes], *, name: Path) -> None:
    """Write the pieces of one table in the format that `name` asks for, gzipped if it ends in .gz.

    In text, a cell that a spreadsheet would run as a formula gets an apostrophe in front.

    >>> import io
    >>> table = pa.table({"id": ["007", "=1+1"], "y": [-0.5, 2.0]})
    >>> write_tables([table[:1], table[1:]], file := io.BytesIO(), name=Path("out.csv"))
    >>> print(file.getvalue().decode(), end="")
    id,y
    007,-0.5
    '=1+1,2
    """
    if name.suffix.lower() == ".gz":
        with gzip.GzipFile(filename="", fileobj=file, mode="wb", compresslevel=6) as compressed:
            write_tables(tables, cast(IO[bytes], compressed), name=name.with_suffix(""))
        return
    first = next(tables := iter(tables))
    if format_of(name) == "parquet":
        import pyarrow.parquet

        with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
    else:
        delimiter = "\t" if format_of(name) == "tsv" else ","
        file.write(_lines([pa.array([heading]) for heading in first.column_names], delimiter))
        for table in chain([first], tables):
            for chunk in table.to_batches(_CHUNK_ROWS):
                file.write(_lines(chunk.columns, delimiter))


def _lines(columns: list[pa.Array], delimiter: str) -> bytes:
    lines = pc.binary_join_element_wise(*map(_cells, columns), delimiter)
    return "\n".join([*lines.to_pylist(), ""]).encode()


def _cells(values: pa.Array) -> pa.Array:
    texts = values.cast(pa.string()).fill_null("")
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return texts
    runs = pc.and_not(
        pc.match_substring_regex(texts, _STARTS_FORMULA), pc.match_substring_regex(texts, _HARMLESS)
    )
    texts = pc.if_else(runs, pc.binary_join_element_wise("'", texts, ""), texts)
    # A spreadsheet set to semicolons would start a new cell, and perhaps a formula, at a bare one.
    needs_quotes = pc.match_substring_regex(texts, '[",;\t\r\n]')
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted, texts)
