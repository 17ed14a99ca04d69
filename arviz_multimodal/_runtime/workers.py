"""The thread pool above the kernels, with progress and Ctrl-C."""

import copy
import functools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
import numpy as np
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

QUIET_SECONDS = 3.0
BRIEF_NANOSECONDS = 5e6  # starting, waking and joining threads can take a third of this

_LIMITING_BLAS = threading.Lock()


def blocks(length: int, size: int) -> list[slice]:
    """Consecutive slices that cover ``range(length)``."""
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


@functools.cache
def _thread_pools() -> tuple[ThreadpoolController, ThreadpoolController]:
    """The libraries whose limit holds for the process, and those where it holds for one thread."""
    loaded = ThreadpoolController()
    shared = [
        library["filepath"]
        for library in loaded.select(user_api="blas").info()
        if library.get("threading_layer") not in ("openmp", "intel", "gnu")
    ]
    # Microsoft's OpenMP, vcomp, is the one with a limit for the process.
    return (
        loaded.select(filepath=shared, prefix="vcomp"),
        loaded.select(prefix=["libgomp", "libiomp", "libomp"]),
    )


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Its own would fight the pool's, and only wait on small matrices.

    Of calls that overlap, the first does it: only the thread that set the limit can lift it.
    """
    if not _LIMITING_BLAS.acquire(blocking=False):
        yield
        return
    try:
        with _thread_pools()[0].limit(limits=1):
            yield
    finally:
        _LIMITING_BLAS.release()


def _serial_openmp() -> None:
    """The same for a BLAS built on OpenMP. The limit ends with the pool's thread."""
    _thread_pools()[1].limit(limits=1)


class _Bar(tqdm):
    monitor_interval = 0  # tqdm's monitor is a thread that would outlive the call


class Workers:
    """The threads and progress bar of one call.

    Work is cut into tasks by the size of the data, never by ``n_jobs``, so that answers do not
    depend on it. A kernel that can run for more than a moment takes ``stop`` and returns early
    once ``stop[0]`` is set: that is how Ctrl-C reaches compiled code.
    """

    def __init__(self, n_jobs: int | None = None, progressbar: bool = True) -> None:
        if n_jobs is None or n_jobs == -1:
            n_jobs = cast(int, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
        if not isinstance(n_jobs, int | np.integer) or n_jobs < 1:
            raise ValueError(f"n_jobs must be a positive integer, or -1 for all; got {n_jobs!r}.")
        self.n_jobs = int(n_jobs)
        self.progressbar = progressbar
        self.stop = np.zeros(1, np.uint8)
        self._is_brief = False

    def for_work(self, nanoseconds: float) -> "Workers":
        """Workers for a job of about this length. A brief one gets no threads and no bar."""
        sized = copy.copy(self)
        sized._is_brief = self._is_brief or nanoseconds < BRIEF_NANOSECONDS
        return sized

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], label: str = ""
    ) -> list[Result]:
        """Results of ``function`` for each item, in order."""
        return list(self.stream(function, items, label))

    def stream(
        self, function: Callable[[Item], Result], items: Iterable[Item], label: str = ""
    ) -> Iterable[Result]:
        """Like `map`, but hands results over one by one, so that they need not all be kept."""
        if self._is_brief:
            return map(function, items)
        return self._in_threads(function, items, label)

    def _in_threads(
        self, function: Callable[[Item], Result], items: Iterable[Item], label: str
    ) -> Iterator[Result]:
        # Even one task runs in the pool, which leaves this thread free to notice Ctrl-C.
        # The pool ends with the call, so no thread is alive when a sampler forks.
        with serial_blas(), ThreadPoolExecutor(self.n_jobs, initializer=_serial_openmp) as pool:
            try:
                tasks = deque(pool.submit(function, item) for item in items)
                with self.progress(None, label, len(tasks)) as bar:
                    while tasks:
                        finished = len(wait([tasks[0]], timeout=1).done)
                        bar.update(finished)  # also by 0, so that one long task shows a bar
                        if finished:
                            yield tasks.popleft().result()
            except BaseException as error:
                self.stop[0] = 1
                pool.shutdown(cancel_futures=True)
                # Ctrl-C can land while a thread starts. The pool does not wait for that thread,
                # so the flag stays up until it looks.
                self.stop[0] = isinstance(error, KeyboardInterrupt)
                raise

    def progress(self, items: Iterable[Any] | None, label: str, total: int | None = None) -> tqdm:
        """A progress bar over the items, which appears only once the work has proved long."""
        silence = {} if self.progressbar and label else {"disable": True}
        return _Bar(items, label, total, leave=False, miniters=0, delay=QUIET_SECONDS, **silence)
