"""Keeps compiled kernels on disk, and uses one only if it is whole and was compiled from the installed code.

numba's own cache looks at a kernel's file alone. But machine code also holds the kernels that it calls and the
constants that it reads, so here a kernel is keyed to its module and to all of ours that the module imports.
"""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import llvmlite
import numba
from numba.core import caching, serialize

OWN_IMPORT = re.compile(r"^from (equiquant[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
SEAL_BYTES = hashlib.sha256().digest_size


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Takes the place of a dispatcher's cache. numba still chooses the folder, and serializes the code.

    Raises `RuntimeError` where no cache folder is writable.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        name = f"{function.__module__}.{function.__name__}"
        self._cache_file = KernelFiles(Path(self.cache_path), name, source_digest(function.__module__))


class KernelFiles:
    """A file for each signature and processor that a kernel was compiled for.

    A file starts with its seal: a digest of the source and of the rest of the file. So one comparison finds both stale
    and damaged code, before the processor could run it. Either is compiled again, and overwritten.
    """

    def __init__(self, folder: Path, name: str, source: bytes) -> None:
        self._folder = folder
        self._name = name
        self._source = source

    def load(self, key: object) -> Any:
        """What was saved under this key, or None."""
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        seal, pickled = content[:SEAL_BYTES], content[SEAL_BYTES:]
        return pickle.loads(pickled) if seal == self._seal(pickled) else None

    def save(self, key: object, compiled: object) -> None:
        """Replace the file in one step, since other processes may be reading it. A full disk only costs the cache."""
        pickled = serialize.dumps(compiled)
        partial = self._folder / f"{uuid4().hex}.partial"
        with suppress(OSError):
            try:
                partial.write_bytes(self._seal(pickled) + pickled)
                partial.replace(self._path(key))
            finally:
                partial.unlink(missing_ok=True)

    def _seal(self, pickled: bytes) -> bytes:
        return hashlib.sha256(self._source + pickled).digest()

    def _path(self, key: object) -> Path:
        variant = repr((key, sys.implementation.cache_tag, numba.config.BOUNDSCHECK))
        return self._folder / f"{self._name}.{hashlib.sha256(variant.encode()).hexdigest()[:16]}.kernel"


@cache
def source_digest(module: str) -> bytes:
    """A digest of the compiler's version, and of all of our source that can reach a module's kernels."""
    digest = hashlib.sha256(f"{numba.__version__} {llvmlite.__version__}".encode())
    for name in sorted(modules_reached(module)):
        digest.update(_source_of(name).encode())
    return digest.digest()


def modules_reached(module: str) -> set[str]:
    """The module, and those of ours that it imports directly or through others."""
    reached = {module}
    waiting = [module]
    while waiting:
        found = _imports_of(waiting.pop()) - reached
        reached |= found
        waiting += found
    return reached


@cache
def _imports_of(module: str) -> set[str]:
    """In `from a import b`, the name b is either a module itself or comes from the module a."""
    imported = set()
    for origin, names in OWN_IMPORT.findall(_source_of(module)):
        for name in re.findall(r"\w+", names):
            submodule = f"{origin}.{name}"
            imported.add(submodule if _source_of(submodule) else origin)
    return imported


@cache
def _source_of(module: str) -> str:
    """Empty if there is no such module. It is found by its path, since an import could be circular."""
    package, *inner = module.split(".")
    stem = Path(sys.modules[package].__path__[0], *inner)
    for path in (stem / "__init__.py", stem.with_suffix(".py")):
        if path.is_file():
            return path.read_text(encoding="utf-8")
    return ""
