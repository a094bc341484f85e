"""The columns and outputs in words, for the C header and the ONNX file's own documentation."""

import re
from collections.abc import Iterator

import numpy as np

from feedfwd.exporters.pipeline import Pipeline
from feedfwd.tables.cells import category_name
from feedfwd.tables.columns import Category, Column, Date, FreeText
from feedfwd.tables.reading import Spelling

# What would end a string, open or close a comment, or start a trigraph.
_SYNTAX = re.compile(r"""["\\]|(?<=\*)/|/(?=\*)|(?<=\?)\?""")


def quoted(text: str, *, only_ascii: bool = False) -> str:
    r"""A C literal of `text` in UTF-8, which is also safe inside a comment.

    Examples:
        >>> print(quoted('*/ x"'), quoted("é"), quoted("é", only_ascii=True))
        "*\057 x\"" "é" "\303\251"
    """

    def shown(character: str) -> str:
        is_plain = character.isprintable() and (character.isascii() or not only_ascii)
        return character if is_plain else _octal(character)

    text = _SYNTAX.sub(lambda match: r"\057" if match[0] == "/" else f"\\{match[0]}", text)
    return f'"{"".join(map(shown, text))}"'


def describe_columns(pipeline: Pipeline) -> Iterator[tuple[Column, str]]:
    """Each column with what it must hold, apart from a category's levels."""
    encoding = pipeline.encoding
    spellings = Spelling.from_attrs(encoding.spelling).columns
    for column in encoding.columns:
        if isinstance(column, FreeText) or (isinstance(column, Category) and not column.levels):
            yield column, "free text or identifiers, which the model does not read"
        elif isinstance(column, Category):
            yield column, "category"
        elif isinstance(column, Date):
            low, high = (np.datetime64(int(time), "s") for time in (column.low, column.high))
            yield column, f"date, as seconds since 1970-01-01 00:00 UTC; trained on {low} to {high}"
        else:
            notes = ["number"]
            if column.count:
                notes.append(f"trained on {column.low:.6g} to {column.high:.6g}")
            if spelling := spellings.get(column.name):
                if spelling.percent == "fraction":
                    notes.append("12% is 0.12")
                elif spelling.unit:
                    notes.append(f"in {quoted(spelling.unit)}")
                notes += [f"pass NaN where the table has {marker:g}" for marker in spelling.markers]
            yield column, "; ".join(notes)


def describe_values(pipeline: Pipeline) -> str:
    text = "NaN is a gap, in any column. True is 1, false is 0, and durations are in seconds."
    if pipeline.fills_gaps:
        return text
    return (
        f"{text} A formula fills gaps only in columns that had some in training: any other gap in "
        "a number that it uses, or a row outside its domain, gives an output that is not finite."
    )


def describe_outputs(pipeline: Pipeline) -> list[str]:
    if pipeline.classes is None:
        return [f"{quoted(name)}, in its own units" for name in pipeline.targets.names]
    labels = [quoted(label) for label in label_texts(pipeline.classes)]
    if pipeline.is_lead:
        return [f"score: {labels[-1]} if above zero, else {labels[0]}"]
    noun = "probability" if pipeline.output_kind == "probabilities" else "score"
    return [f"{noun} of {label}" for label in labels]


def label_texts(classes: np.ndarray) -> list[str]:
    return [str(label) if isinstance(label, str) else category_name(label) for label in classes]


def _octal(character: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in character.encode(errors="surrogatepass"))
