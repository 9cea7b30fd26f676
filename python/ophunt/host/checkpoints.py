"""Maps checkpoints in place of reading them, and leaves holes in place of writing garbage."""

from __future__ import annotations

import functools
import json
import os
import struct
import zipfile
from typing import Any

import torch
from torch import Tensor

from ophunt.host import deferred, pages
from ophunt.imports import when_imported
from ophunt.intercept import leave_holes, untyped

# Smaller files are read: data sets consist of thousands of them.
_LARGE_FILE_BYTES = 32 << 20
_PATHS = (str, os.PathLike)
_HEADER_LENGTH = struct.Struct("<Q")


def _note_mappings() -> None:
    """Both torch.load and safetensors map a file through this call."""
    from_file = torch.UntypedStorage.from_file

    def noted(filename: str, shared: bool = False, *args: Any, **kwargs: Any) -> Any:
        storage = from_file(filename, shared, *args, **kwargs)
        if not shared and storage.nbytes():
            # In PyTorch 2.6 only a slice of it keeps its weak references while it is in use.
            storage = storage[0 : storage.nbytes()]
            pages.note_mapping(storage, filename)
        return storage

    torch.UntypedStorage.from_file = staticmethod(noted)


def _map_on_load() -> None:
    load = torch.load

    @functools.wraps(load)
    def mapped(f: Any, *args: Any, **kwargs: Any) -> Any:
        # Lightning hands over the file that it has opened.
        is_at_start = hasattr(f, "seekable") and f.seekable() and f.tell() == 0
        path = getattr(f, "name", None) if is_at_start else f
        is_large = (
            isinstance(path, _PATHS)
            and os.path.isfile(path)
            and os.path.getsize(path) >= _LARGE_FILE_BYTES
        )
        if is_large and kwargs.get("mmap") is None and zipfile.is_zipfile(path):
            return load(os.fspath(path), *args, **{**kwargs, "mmap": True})
        return load(f, *args, **kwargs)

    torch.load = torch.serialization.load = mapped


def _before_saving(storage: Any) -> None:
    """A location tagger: torch.save and pickle show it each storage. It never names a location."""
    storage = untyped(storage)
    if not deferred.is_garbage(storage):
        deferred.settle(storage)


def _copy_if_small(storage: Any, location: str) -> Any:
    """Counters and the like are used on the host, and must not depend on the file."""
    is_small = storage.nbytes() < deferred.LARGE_BYTES
    if location == "cpu" and is_small and pages.is_mapped(storage.data_ptr()):
        return storage.clone()
    return None


def _spare_on_save() -> None:
    save = torch.save

    @functools.wraps(save)
    def spared(obj: Any, f: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(f, _PATHS):
            pages.make_way(f)
        save(obj, f, *args, **kwargs)

    torch.save = torch.serialization.save = spared
    leave_holes(deferred.is_garbage)


def _write_with_holes(library: Any, tensors: dict[str, Tensor], path: Any, metadata: Any) -> None:
    """The safetensors format: the header's length, the header, and the tensors back to back."""
    header: dict[str, Any] = {"__metadata__": metadata} if metadata else {}
    # The widest types come first, so that each tensor is aligned.
    names = sorted(tensors, key=lambda name: -int(tensors[name].element_size()))
    end = 0
    for name in names:
        tensor = tensors[name]
        start, end = end, end + deferred.size_of(tensor)
        header[name] = {
            "dtype": _type_name(library, tensor.dtype),
            "shape": list(tensor.shape),
            "data_offsets": [start, end],
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % _HEADER_LENGTH.size)
    with open(path, "wb") as file:
        file.write(_HEADER_LENGTH.pack(len(text)) + text)
        for name in names:
            tensor = tensors[name]
            if deferred.is_garbage(tensor.untyped_storage()):
                file.seek(deferred.size_of(tensor), os.SEEK_CUR)
            elif tensor.numel():
                file.write(tensor.reshape(-1).view(torch.uint8).numpy())
        file.truncate()


@functools.lru_cache(maxsize=None)
def _type_name(library: Any, dtype: torch.dtype) -> str:
    sample = library.save({"sample": torch.empty(1, dtype=dtype, device="cpu")})
    (length,) = _HEADER_LENGTH.unpack_from(sample)
    return str(json.loads(sample[_HEADER_LENGTH.size :][:length])["sample"]["dtype"])


def _spare_safetensors(library: Any) -> None:
    load_file, save, save_file = library.load_file, library.save, library.save_file

    def on_host(tensors: Any) -> Any:
        if not (isinstance(tensors, dict) and all(isinstance(t, Tensor) for t in tensors.values())):
            return None
        if not all(t.layout is torch.strided and t.is_contiguous() for t in tensors.values()):
            return None
        moved = {name: tensor.detach().cpu() for name, tensor in tensors.items()}
        for tensor in moved.values():
            _before_saving(tensor.untyped_storage())
        return moved

    @functools.wraps(save)
    def settled(tensors: Any, *args: Any, **kwargs: Any) -> Any:
        return save(on_host(tensors) or tensors, *args, **kwargs)

    @functools.wraps(save_file)
    def spared(tensors: Any, filename: Any, metadata: Any = None) -> None:
        moved = on_host(tensors)
        pages.make_way(filename)
        if moved and any(deferred.is_garbage(t.untyped_storage()) for t in moved.values()):
            _write_with_holes(library, moved, filename, metadata)
        else:
            save_file(tensors, filename, metadata)

    @functools.wraps(load_file)
    def mapped(filename: Any, device: Any = "cpu", **kwargs: Any) -> Any:
        # Its own way to the GPU reads the whole file into buffers.
        return {name: tensor.to(device) for name, tensor in load_file(filename, **kwargs).items()}

    library.load_file, library.save, library.save_file = mapped, settled, spared


def install() -> None:
    _note_mappings()
    _map_on_load()
    _spare_on_save()
    torch.serialization.register_package(0, _before_saving, _copy_if_small)
    when_imported("safetensors.torch", _spare_safetensors)
