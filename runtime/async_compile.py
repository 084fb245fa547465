"""`AsyncCompileMode`: `warmup` returns at once, and an executor compiles."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

    from .kernel import CompiledKernel

active_mode: ContextVar[AsyncCompileMode | None] = ContextVar("async_compile", default=None)


class FutureKernel:
    """Any other attribute is the compiled kernel's, and waits for it."""

    def __init__(self, future: Future[CompiledKernel]) -> None:
        self.future = future

    def result(self, ignore_errors: bool = False) -> CompiledKernel | None:
        return None if ignore_errors and self.future.exception() else self.future.result()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.future.result(), name)

    def __getitem__(self, grid: Any) -> Any:
        return self.future.result()[grid]


class AsyncCompileMode:
    """Takes a pool of threads. Its `with` block ends when all kernels are built."""

    def __init__(self, executor: Executor, *, ignore_errors: bool = False) -> None:
        self.executor, self.ignore_errors = executor, ignore_errors
        self._pending: list[FutureKernel] = []

    def submit(self, build: Callable[[], CompiledKernel]) -> FutureKernel:
        context = copy_context()  # which has this thread's choice of device
        context.run(active_mode.set, None)
        self._pending.append(pending := FutureKernel(self.executor.submit(context.run, build)))
        return pending

    def __enter__(self) -> Self:
        if active_mode.get() is not None:
            raise RuntimeError("an AsyncCompileMode is already active")
        active_mode.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        active_mode.set(None)
        pending, self._pending = self._pending, []
        for kernel in pending:
            kernel.future.exception()
        for kernel in pending:
            kernel.result(self.ignore_errors or exception[0] is not None)
