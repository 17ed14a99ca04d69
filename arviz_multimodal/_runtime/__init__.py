"""How numerical work runs: compiled kernels, a thread pool above them, progress and Ctrl-C."""

import functools
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

QUIET_SECONDS = 3.0


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk and release the GIL."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def summing_kernel(function: Function) -> Function:
    """A `kernel` whose sums may be reordered, so that its reductions vectorise."""
    jit = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
    return cast(Function, jit(function))


def blocks(length: int, size: int) -> list[slice]:
    """Consecutive slices that cover ``range(length)``."""
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


class _SerialBlas:
    """Holds BLAS to one thread while any pool runs. Its own threads would fight the pool's."""

    def __init__(self) -> None:
        self._lock, self._pools = threading.Lock(), 0

    @functools.cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._pools:
                self._limit = self._libraries.limit(limits=1, user_api="blas")
            self._pools += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._pools -= 1
            if not self._pools:
                self._limit.restore_original_limits()


_SERIAL_BLAS = _SerialBlas()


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

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], label: str = ""
    ) -> list[Result]:
        """Results of ``function`` for each item, in order."""
        return list(self.stream(function, items, label))

    def stream(
        self, function: Callable[[Item], Result], items: Iterable[Item], label: str = ""
    ) -> Iterable[Result]:
        """Like `map`, but hands results over one by one, so that they need not all be kept."""
        # Even one task runs in the pool, which leaves this thread free to notice Ctrl-C.
        # The pool ends with the call, so no thread is alive when a sampler forks.
        with _SERIAL_BLAS, ThreadPoolExecutor(self.n_jobs) as pool:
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
