"""A numba pipeline that optimises a kernel and its subroutines once, as one module.

numba's own makes machine code of each subroutine, and optimises it again inside every caller.
This one rests on numba's private API, so where it fails, numba's own compiles the kernel.
"""

import copy
import functools
import gc
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from numba import types
from numba.core import codegen, compiler
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

# For comprehensions, array expressions and freeing variables: of no use where nothing allocates.
ALLOCATING_PASSES = ("inline_closure_likes", "nopython_rewrites", "ir_legalization")


class QuickCompiler(compiler.Compiler):
    """The ``pipeline_class`` of every kernel."""

    def compile_extra(self, func: Any) -> Any:
        state = self.state
        with _no_garbage_collection():
            with suppress(Exception):  # whatever a change to a private API may raise
                flags = _Flags(state.flags)
                return _compile(func, state.args, flags, _KernelLibrary)
            return super().compile_extra(func)


def register(function: Any, choose: Callable[..., Any], inline: bool) -> None:
    """Under `QuickCompiler`, have ``function`` stand for ``choose(*argument_types)``."""
    subroutines: dict[Any, Any] = {}

    def subroutine(chosen: Any, arguments: tuple[Any, ...]) -> Any:
        flags = ConfigStack.top_or_none().copy()
        flags.no_compile = flags.no_cpython_wrapper = True
        flags.forceinline |= inline
        key = chosen, arguments, flags, flags.forceinline
        if key not in subroutines:
            subroutines[key] = _compile(chosen, arguments, flags, _SubroutineLibrary)
        return subroutines[key]

    class Call(AbstractTemplate):
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            if keywords or not isinstance(ConfigStack.top_or_none(), _Flags):
                return None
            if inspect.isfunction(chosen := choose(*arguments)):
                return subroutine(chosen, arguments).signature
            return self.context.resolve_value_type(chosen).get_call_type(
                self.context, arguments, {}
            )

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if inspect.isfunction(chosen := choose(*signature.args)):
            callee = subroutine(chosen, signature.args)
            context.add_linking_libs([callee.library])
            return context.call_internal(builder, callee.fndesc, signature, arguments)
        intrinsic = context.typing_context.resolve_value_type(chosen)
        return context.get_function(intrinsic, signature)(builder, arguments)

    infer_global(function, types.Function(Call))


def _compile(function: Any, arguments: Any, flags: "_Flags", kind: type) -> Any:
    contexts = _typing_context(flags), cpu_target.target_context
    library = kind(contexts[1].codegen(), function.__qualname__)
    library.enable_object_caching()
    return compiler.compile_extra(*contexts, function, arguments, None, flags, {}, library, _Passes)


@functools.cache
def _typing_context(_: "_Flags") -> Any:
    """One that remembers signatures, since finding that of ``a[i]`` tries dozens of rules."""
    shared = cpu_target.typing_context

    @functools.cache
    def signature(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return shared.resolve_function_type(function, arguments, keywords)

    context = copy.copy(shared)
    context.resolve_function_type = lambda f, args, kws: signature(f, *args, **dict(kws))
    return context


class _Passes(compiler.Compiler):
    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        if not self.state.flags.nrt:
            pipeline.passes = [p for p in pipeline.passes if p[0].name() not in ALLOCATING_PASSES]
            pipeline.finalize()
        return [pipeline]


class _Flags(compiler.Flags):
    """Options that are equal if a callee inherits the same from them, so that it compiles once.

    numba also compares them at every index and operator, where all its options take long to read.
    """

    __slots__ = ()

    def _inherited(self) -> tuple[Any, ...]:
        return self.nrt, self.error_model, self.fastmath

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Flags) and self._inherited() == other._inherited()

    def __hash__(self) -> int:
        return hash(self.nrt)


class _KernelLibrary(codegen.JITCodeLibrary):
    def _optimize_functions(self, ll_module: Any) -> None:
        """Only code with reference counts needs this early pass, which prunes them."""
        ll_module.data_layout = self._codegen._data_layout
        if ConfigStack.top_or_none().nrt and ll_module.name != "wrapper":
            super()._optimize_functions(ll_module)

    def _optimize_final_module(self) -> None:
        """The same holds for the first of numba's two passes over the module."""
        manager = self._codegen._module_pass_manager()  # not a pair in numba 0.61
        if ConfigStack.top_or_none().nrt or not isinstance(manager, tuple):
            super()._optimize_final_module()
        else:
            passes, builder = manager
            passes.run(self._final_module, builder)


class _SubroutineLibrary(_KernelLibrary):
    """Code that is only ever linked into a kernel."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Compiling makes millions of objects, and each collection would go through all the user's."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
