"""Caches that only ever save time. What cannot be read, or fails its checksum, is made again."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import FunctionCache

DIGEST_BYTES = 32


def recall(name: str) -> bytes | None:
    with contextlib.suppress(OSError, RuntimeError):  # the second is an account with no home
        stored = (platformdirs.user_cache_path("evtrackd") / name).read_bytes()
        if _digest(stored[DIGEST_BYTES:]) == stored[:DIGEST_BYTES]:
            return stored[DIGEST_BYTES:]
    return None


def remember(name: str, data: bytes) -> None:
    with contextlib.suppress(OSError, RuntimeError):
        folder = platformdirs.user_cache_path("evtrackd", ensure_exists=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            Path(scratch, name).write_bytes(_digest(data) + data)
            os.replace(Path(scratch, name), folder / name)


def compiled[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """numba.njit without the GIL, and with a cache that is checked: numba's own would run damaged machine code.

    The tracker's kernels that divide must say `fastmath=False`, or they inherit their caller's. Fast division rounds
    one way in a vector loop and another in a scalar one, and which runs depends on where the arrays happen to lie.
    """

    def decorate(function: Function) -> Function:
        dispatcher = numba.njit(nogil=True, **options)(function)
        with contextlib.suppress(RuntimeError, OSError):  # numba has found no folder that it may write in
            dispatcher._cache = _CheckedCache(function)
        return dispatcher

    return decorate


class _CheckedCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._stem = f"{Path(function.__code__.co_filename).stem}.{function.__qualname__}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(OSError):
            return super().load_overload(signature, context) if self._is_whole() else None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError):
            for path in () if self._is_whole() else self._files():
                path.unlink()
            super().save_overload(signature, result)
            self._seal().write_bytes(self._contents())

    def _files(self) -> list[Path]:
        return sorted(Path(self.cache_path).glob(f"{self._stem}-*.nb[ic]"))

    def _seal(self) -> Path:
        return Path(self.cache_path, f"{self._stem}.sha256")

    def _contents(self) -> bytes:
        return _digest(b"".join(path.read_bytes() for path in self._files()))

    def _is_whole(self) -> bool:
        return self._seal().exists() and self._seal().read_bytes() == self._contents()


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
