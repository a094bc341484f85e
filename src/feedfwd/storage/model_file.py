"""The model file: safetensors, with a JSON document and a checksum in its metadata."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from feedfwd.storage.atomic import replacing
from feedfwd.storage.packing import pack, unpack

FORMAT_VERSION = 1

Model = TypeVar("Model")


class ModelFileError(ValueError):
    """A file is not a model that this release can open."""


def write_model(path: str | os.PathLike[str], kind: str, state: dict[str, Any]) -> None:
    """Save `state`, whose values `pack` must accept, as a model of this `kind`."""
    tensors: dict[str, Tensor] = {}
    packed = {name: pack(value, tensors) for name, value in state.items()}
    document = msgspec.json.encode({"version": FORMAT_VERSION, "kind": kind, "state": packed})
    metadata = {"feedfwd": document.decode(), "sha256": _checksum(document, tensors)}
    with replacing(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors, metadata))


def read_model(
    path: str | os.PathLike[str], restorer: Callable[[str], Callable[[dict[str, Any]], Model]]
) -> Model:
    """Check the file, and give its state to `restorer(kind)`.

    `restorer` is called before the state is unpacked, so that it can import the kind's modules.
    """
    Path(path).open("rb").close()  # the system's own words for a missing file or a folder
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            document = metadata["feedfwd"].encode()
            # Copies, because the file is mapped and may be overwritten.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        content = msgspec.json.decode(document)
        is_newer = content["version"] > FORMAT_VERSION
    except (safetensors.SafetensorError, KeyError, OSError, TypeError, ValueError) as error:
        raise ModelFileError(
            f"{path} is not a feedfwd model, or is damaged or cut short"
        ) from error
    if is_newer:
        raise ModelFileError(
            f"{path} has format version {content['version']}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade feedfwd"
        )
    if metadata.get("sha256") != _checksum(document, tensors):
        raise ModelFileError(f"{path} is damaged: its checksum does not match its contents")
    try:
        restore = restorer(content["kind"])
        return restore({name: unpack(value, tensors) for name, value in content["state"].items()})
    except (
        AttributeError,
        LookupError,
        OverflowError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise ModelFileError(f"{path} does not describe a valid model") from error


def _checksum(document: bytes, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(document)
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        if tensor.numel():
            digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
