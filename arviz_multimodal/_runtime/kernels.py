"""Functions that numba compiles on first use and caches on disk."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

try:
    from arviz_multimodal._runtime import quick_compiler
except Exception:  # whatever a change to a private API may raise
    quick_compiler = None  # type: ignore[assignment]

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

CONFIG: Any = numba.config

_COMPILED_MODULES = {__name__, f"{__package__}.quick_compiler"}


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk and release the GIL."""
    return compiled(function, cache_name(function))


def summing_kernel(function: Function) -> Function:
    """A `kernel` whose sums may be reordered, so that its reductions vectorise."""
    return compiled(function, cache_name(function), fastmath={"reassoc", "contract"})


def subroutine(function: Function) -> Function:
    """A plain function that kernels may call too. It takes its caller's options."""
    note_compiled(function.__module__)
    return stand_for(function, lambda *_: function)


def inlined(function: Function) -> Function:
    """A `subroutine` that is never really called, which would cost a copy of each argument."""
    note_compiled(function.__module__)
    return stand_for(function, lambda *_: function, inline=True)


def by_tuple_class(functions: Mapping[type, Callable[..., Any]]) -> Callable[..., Any]:
    """A subroutine that is one of several, by the class of its first argument, a NamedTuple."""

    def call(first: Any, *others: Any) -> Any:
        return functions[type(first)](first, *others)

    return stand_for(call, lambda first, *_: functions[first.instance_class])


def stand_for(function: Function, choose: Callable[..., Any], *, inline: bool = False) -> Function:
    """In kernels, ``function`` calls ``choose(*argument_types)``: a function or an intrinsic."""
    if quick_compiler is not None:
        quick_compiler.register(function, choose, inline)

    # strict forbids annotations
    @overload(function, jit_options={"forceinline": True} if inline else {}, strict=False)
    def for_numbas_pipeline(*arguments: Any) -> Any:
        chosen = choose(*arguments)
        return chosen if inspect.isfunction(chosen) else lambda *arguments: chosen(*arguments)

    return function


def note_compiled(module: str) -> None:
    """Have kernels that import from this module recompiled when it changes."""
    _COMPILED_MODULES.add(module)


def compiled(function: Function, name: str, **options: Any) -> Function:
    """A kernel that is cached under this name."""
    if CONFIG.DISABLE_JIT:  # compiled arithmetic wraps and divides by zero in silence
        return cast(Function, np.errstate(all="ignore")(function))
    function.__qualname__ = name
    options["no_cfunc_wrapper"] = True  # no kernel is passed to another as a value
    if quick_compiler is not None:
        options["pipeline_class"] = quick_compiler.QuickCompiler
    jit = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
    return cast(Function, jit(function))


def cache_name(function: Callable[..., Any]) -> str:
    """The function's name, with a digest of what its machine code takes from other files.

    numba itself notices a change to a kernel's own file only.
    """
    note_compiled(function.__module__)
    module = sys.modules[function.__module__]
    facts = [CONFIG.BOUNDSCHECK, *_dependencies(module, {module})]
    return f"{function.__name__}_{hashlib.sha256(repr(facts).encode()).hexdigest()[:8]}"


def _dependencies(module: ModuleType, seen: set[ModuleType]) -> Iterator[Any]:
    """A module's constants, and the source and dependencies of compiled code that it imports."""
    for name, value in vars(module).items():
        if name.startswith("__"):
            continue
        if isinstance(value, int | float):
            yield name, value
        elif isinstance(value, type):
            yield from getattr(value, "_fields", ())  # a kernel reads a NamedTuple by position
        elif isinstance(value, ModuleType) or callable(value):
            home = value if isinstance(value, ModuleType) else inspect.getmodule(value)
            if home is not None and home.__name__ in _COMPILED_MODULES and home not in seen:
                seen.add(home)
                yield inspect.getsource(home)
                yield from _dependencies(home, seen)
