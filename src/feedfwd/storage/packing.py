"""Python values as JSON plus named tensors, and back, without running any code.

JSON's own values stand for themselves. Every other value is an object with one key, its type.
"""

import datetime as dt
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from feedfwd.nn import Storable
from feedfwd.tables.columns import Record

# Types written as text, a subclass before its base: (type, to text, from text).
_TEXT_TYPES: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
}


def pack(value: Any, tensors: dict[str, Tensor]) -> Any:
    """`value` as JSON, with its tensors added to `tensors`."""

    def each(items: Any) -> list[Any]:
        return [pack(item, tensors) for item in items]

    match value:
        case np.generic():
            return pack(value.item(), tensors)
        case None | bool() | int() | str():
            return value
        case float() if math.isfinite(value):
            return value
        case list():
            return each(value)
        case tuple() | range():
            return {"tuple": each(value)}
        case dict():
            return {"dict": [each(item) for item in value.items()]}
        case Tensor():
            name = str(len(tensors))
            tensors[name] = value.detach().cpu().clone(memory_format=torch.contiguous_format)
            return {"tensor": name}
        case np.ndarray() if value.dtype.kind in "biuf":
            return {"array": pack(torch.from_numpy(value.copy()), tensors)}
        case np.ndarray() if value.ndim == 1:
            cells = value.astype(str) if value.dtype.kind == "M" else value
            return {"labels": [value.dtype.kind, each(cells.tolist())]}
        case Record() if _is_ours(type(value)):
            return {"record": [type(value).__name__, msgspec.to_builtins(value)]}
        case Storable() if _is_ours(type(value)):
            return {"module": [_describe(value), pack(dict(value.state_dict()), tensors)]}
    for tag, (kind, to_text, _) in _TEXT_TYPES.items():
        if isinstance(value, kind):
            return {tag: to_text(value)}
    raise TypeError(f"a model file cannot hold a value of type {type(value).__name__}: {value!r}")


def unpack(packed: Any, tensors: dict[str, Tensor]) -> Any:
    """The value that `pack` was given."""
    match packed:
        case list():
            return [unpack(item, tensors) for item in packed]
        case {"tuple": items}:
            return tuple(unpack(items, tensors))
        case {"dict": items}:
            return dict(unpack(items, tensors))
        case {"tensor": name}:
            return tensors[name]
        case {"array": tensor}:
            return unpack(tensor, tensors).numpy()
        case {"labels": ["M" | "O" | "S" | "U" as kind, items]}:
            return np.array(unpack(items, tensors), dtype="M8" if kind == "M" else kind)
        case {"record": [name, fields]}:
            return msgspec.convert(fields, _subclass(Record, name))
        case {"module": [description, state]}:
            with torch.device("meta"):  # shapes that the file only declares take no memory
                module = _build(description)
            module.load_state_dict(unpack(state, tensors), assign=True)
            return module.eval()
        case dict():
            ((tag, text),) = packed.items()
            return _TEXT_TYPES[tag][2](text)
    return packed


def _describe(value: Any) -> Any:
    """A module's class and constructor arguments, with the modules among those described too."""
    if isinstance(value, Storable):
        arguments = {name: _describe(argument) for name, argument in value.config().items()}
        return {"class": type(value).__name__, "arguments": arguments}
    return [_describe(item) for item in value] if isinstance(value, list | tuple) else value


def _build(description: Any) -> Any:
    match description:
        case {"class": name, "arguments": arguments}:
            return _subclass(Storable, name)(**{k: _build(v) for k, v in arguments.items()})
        case list():
            return [_build(item) for item in description]
    return description


def _subclass(base: type, name: str) -> Any:
    """Our own subclass of `base` called `name`, among those imported."""
    candidates = [base]
    for candidate in candidates:
        if candidate.__name__ == name and _is_ours(candidate):
            return candidate
        candidates.extend(candidate.__subclasses__())
    raise KeyError(name)


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("feedfwd.")
