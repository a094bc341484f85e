"""The C source and its header."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from feedfwd.exporters.accuracy import Accuracy
from feedfwd.exporters.c_function import Function
from feedfwd.exporters.description import (
    describe_columns,
    describe_outputs,
    describe_values,
    label_texts,
    quoted,
)
from feedfwd.exporters.pipeline import Pipeline
from feedfwd.storage.atomic import replacing
from feedfwd.tables.columns import UNSEEN, Category

SIGNATURE = "/* Written by feedfwd export. The next export replaces this file, edits and all."

# Saved registers, spills and alignment. At -Os, GCC and Clang took under 150 on x86-64 and ARM.
_FRAME_BYTES = 512


class Files:
    """The two files of a model, whose functions are named after `source`."""

    def __init__(self, pipeline: Pipeline, source: Path) -> None:
        if not source.name.isprintable() or re.search(r"""["'\\?]""", source.name):
            raise ValueError(
                f"a C file's name must hold no quote, backslash or ?, got {source.name!r}"
            )
        self.source, self.header = source, source.with_suffix(".h")
        if self.header.exists() and not _is_ours(self.header):
            raise ValueError(
                f"{self.header} was not written by feedfwd, and would be replaced; "
                "choose another name, or move it"
            )
        self._name = identifier(source.stem)
        self._pipeline = pipeline
        self._function = Function(pipeline.output)
        self._levels = {
            position: column.levels
            for position, column in enumerate(pipeline.encoding.columns)
            if isinstance(column, Category) and column.levels
        }
        self.weight_bytes = self._function.weight_bytes
        self.stack_bytes = self._function.array_bytes + _FRAME_BYTES

    def write(self, accuracy: Accuracy | None) -> None:
        texts = "\n".join(self._header_lines(accuracy)), "\n\n".join(self._source_parts())
        with replacing(self.header) as header, replacing(self.source) as source:
            for path, text in zip((header, source), texts, strict=True):
                path.write_text(f"{text}\n", encoding="utf-8")

    def _header_lines(self, accuracy: Accuracy | None) -> Iterator[str]:
        pipeline, name, macro = self._pipeline, self._name, self._name.upper()
        yield SIGNATURE
        yield from (f" * {line}".rstrip() for line in self._manual(accuracy))
        yield " */"
        yield f"#ifndef FEEDFWD_{name}_H\n#define FEEDFWD_{name}_H\n"
        yield f"#define {macro}_N_COLUMNS {len(pipeline.encoding.columns)}"
        yield f"#define {macro}_N_OUTPUTS {pipeline.output.size}"
        yield '\n#ifdef __cplusplus\nextern "C" {\n#endif\n'
        for comment, signature, _ in self._functions():
            yield f"/* {comment} */\n{signature};\n"
        yield "#ifdef __cplusplus\n}\n#endif\n\n#endif"

    def _manual(self, accuracy: Accuracy | None) -> Iterator[str]:
        pipeline = self._pipeline
        yield ""
        yield f"A fitted {pipeline.estimator}, in C99. Link with -lm."
        yield "It allocates nothing and keeps no state, so threads may share it."

        yield from ("", "Columns")
        for position, (column, meaning) in enumerate(describe_columns(pipeline)):
            yield f"  row[{position}]  {quoted(column.name)}: {meaning}"
            if position in self._levels:
                for code, level in enumerate(self._levels[position]):
                    yield f"    {code:5}  {quoted(level)}"
                yield f"    {UNSEEN:5.0f}  any other"
        yield from _paragraph(describe_values(pipeline))
        yield from ("", "Outputs")
        yield from (f"  out[{i}]  {text}" for i, text in enumerate(describe_outputs(pipeline)))
        yield from ("", "Memory")
        yield f"  Weights: {self.weight_bytes} bytes, constant."
        yield f"  Stack: {self.stack_bytes} bytes at -Os, besides libm's. Other flags may add more."
        yield from ("", "Precision")
        yield f"  The network is in {pipeline.precision}. Columns and targets are scaled in double."
        if accuracy:
            yield from _paragraph(f"Measured {accuracy}.")

    def _source_parts(self) -> Iterator[str]:
        yield f"{SIGNATURE}\n * The header describes the columns and the outputs.\n */"
        yield f'#include "{self.header.name}"'
        yield "#include <math.h>\n#include <stdint.h>"
        yield from self._function.definitions
        for _, signature, body in self._functions():
            yield f"{signature}\n{{\n{textwrap.indent(body, '    ')}\n}}"

    def _functions(self) -> Iterator[tuple[str, str, str]]:
        """The comment, signature and body of each public function."""
        name, macro, classes = self._name, self._name.upper(), self._pipeline.classes
        yield (
            f"Reads {macro}_N_COLUMNS values and writes {macro}_N_OUTPUTS. They must not overlap.",
            f"void {name}_predict(const double *row, double *out)",
            self._function.body,
        )
        if classes is not None:
            yield (
                f"The class that the outputs of {name}_predict favour, counted from 0.",
                f"int {name}_class(const double *out)",
                _best_class(len(classes), is_lead=self._pipeline.is_lead),
            )
            yield (
                "That class's label, in UTF-8.",
                f"const char *{name}_label(const double *out)",
                f"{_strings('labels', label_texts(classes))}\nreturn labels[{name}_class(out)];",
            )
        if self._levels:
            yield (
                f"What row[column] must hold for a category, spelled exactly as above in UTF-8:\n"
                f" * {UNSEEN:.0f} for any other text, and NaN for NULL.",
                f"double {name}_code(int column, const char *text)",
                _find_code(self._levels),
            )


def identifier(stem: str) -> str:
    """A C name for a file's stem.

    Examples:
        >>> [identifier(stem) for stem in ("pump-v2.1", "2027", "模型")]
        ['pump_v2_1', 'model_2027', 'model']
    """
    name = re.sub(r"[^A-Za-z0-9_]", "_", stem).lstrip("_")
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def _is_ours(header: Path) -> bool:
    if not header.is_file():
        return False
    with header.open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE.encode()


def _paragraph(text: str) -> list[str]:
    return [f"  {line}" for line in textwrap.wrap(text, 94)]


def _strings(name: str, texts: list[str]) -> str:
    items = "".join(f"    {quoted(text, only_ascii=True)},\n" for text in texts)
    return f"static const char *const {name}[] = {{\n{items}}};"


def _best_class(n_classes: int, *, is_lead: bool) -> str:
    if is_lead:
        return f"return out[0] > 0 ? {n_classes - 1} : 0;"
    return f"""\
int best = 0;
for (int i = 1; i < {n_classes}; i++) {{
    if (out[i] > out[best]) best = i;
}}
return best;"""


def _find_code(levels: dict[int, tuple[str, ...]]) -> str:
    starts = np.cumsum([0, *map(len, levels.values())])
    cases = "\n".join(
        f"case {position}: first = {start}; count = {len(names)}; break;"
        for (position, names), start in zip(levels.items(), starts, strict=False)
    )
    return f"""\
{_strings("levels", [name for names in levels.values() for name in names])}
int32_t first = 0, count = 0;
if (!text) return (double)NAN;
switch (column) {{
{cases}
default: break;
}}
for (int32_t code = 0; code < count; code++) {{
    const char *level = levels[first + code], *rest = text;
    for (; *level && *level == *rest; level++) rest++;
    if (*level == *rest) return code;
}}
return {UNSEEN};"""
