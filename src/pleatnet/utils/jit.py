"""The decorators for numba kernels. numba is not imported until a kernel is first called."""

import logging
import os
import sys
import threading
from collections.abc import Callable
from functools import cache, partial, update_wrapper
from pathlib import Path
from typing import Any

from pleatnet import __version__

log = logging.getLogger("pleatnet.compile")
_COMPILATION_NOTICE = "pleatnet is compiling kernels for their first use. Each is compiled once."
_DISPATCHER_LOCK = threading.RLock()
_COMPILED = threading.Event()
# Part of each cache file's name. An upgrade leaves the old files, and reading those can fail.
_VERSION_SUFFIX = f"_{__version__}".replace(".", "_")
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Kernel:
    """A lazy proxy for a function's numba dispatcher, callable from Python and from kernels."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        self._function, self._options, self._cached_dispatcher = function, options, None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if "no_cpython_wrapper" in self._options:  # numba would crash.
            raise TypeError(f"Only another kernel can call {self._function.__name__}.")
        return (self._cached_dispatcher or self._get_dispatcher())(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "_numba_type_":
            raise AttributeError(name)
        return getattr(self._get_dispatcher(), name)

    def __reduce__(self) -> str:
        return self._function.__name__

    def _get_dispatcher(self) -> Any:
        with _DISPATCHER_LOCK:
            if self._cached_dispatcher is None:
                self._cached_dispatcher = _create_dispatcher(self._function, self._options)
            return self._cached_dispatcher


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile `function` on first use, with numba's `options`, and cache it on disk."""
    return _Kernel(function, options)


# A kernel that allocates nothing needs no reference counting, and an internal kernel, which only
# other kernels call, needs no Python wrapper. Each omission saves about a third of compile time.
nonallocating_kernel: Callable[..., Any] = partial(kernel, _nrt=False)
internal_kernel = partial(nonallocating_kernel, no_cpython_wrapper=True)
# For search heuristics only: reordered sums vectorise, and no label depends on their rounding.
fastmath_kernel = partial(nonallocating_kernel, fastmath={"reassoc", "contract", "nsz", "arcp"})
# A fastmath kernel that another calls must be inlined. It is optimised separately and again within
# its caller, and a call would use one version in the process that compiles and the other in later
# ones. LLVM inlines it in a fraction of the time that numba's `inline="always"` takes.
internal_fastmath_kernel = partial(fastmath_kernel, forceinline=True, no_cpython_wrapper=True)


def has_compiled() -> bool:
    """Return whether this process had to compile a kernel, as it does after installation."""
    return _COMPILED.is_set()


def is_cache_file_missing(source_file: Path, kernel_name: str) -> bool:
    """Return whether a kernel of `source_file` has never been cached, without importing numba.

    False does not imply a cache hit: the file may be stale, or numba may use the user's cache
    directory, which is not searched.
    """
    python_tag = f"py{sys.version_info.major}{sys.version_info.minor}"
    pattern = f"{source_file.stem}.{kernel_name}{_VERSION_SUFFIX}-*.{python_tag}*.nbi"
    if cache_directory := os.environ.get("NUMBA_CACHE_DIR"):
        return not any(Path(cache_directory).glob(f"*/{pattern}"))
    is_writable = os.access(source_file.parent, os.W_OK)
    return is_writable and not any(source_file.parent.glob(f"__pycache__/{pattern}"))


def _create_dispatcher(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """Return a numba dispatcher for `function`, with a disk cache if one can be written."""
    import numba

    _get_kernel_registry().append(function)
    function.__qualname__ += _VERSION_SUFFIX  # numba names the cache file after it.
    jit = partial(numba.njit, **_OPTIONS | options)
    try:
        return jit(cache=True)(function)
    except RuntimeError:  # Neither the package nor the user's cache directory is writable.
        return jit(cache=False)(function)


@cache
def _get_kernel_registry() -> list[Callable[..., Any]]:
    """Return the mutable list of pleatnet's kernel functions.

    The first call registers a listener that logs a notice, once, when one of them is compiled.
    """
    from numba.core import event

    functions: list[Callable[..., Any]] = []

    class CompilationListener(event.Listener):
        def on_start(self, start_event: event.Event) -> None:
            # Other libraries' compilations arrive here too, and may have no `py_func`.
            if (
                not _COMPILED.is_set()
                and getattr(start_event.data["dispatcher"], "py_func", None) in functions
            ):
                _COMPILED.set()
                log.warning(_COMPILATION_NOTICE)

        def on_end(self, end_event: event.Event) -> None:
            """Do nothing; `Listener` requires this method."""

    event.register("numba:compile", CompilationListener())
    return functions
