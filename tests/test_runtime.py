"""Importing, threads, progress and Ctrl-C."""

import ctypes
import gc
import importlib
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from numba.core import event
from threadpoolctl import threadpool_info, threadpool_limits

import arviz_multimodal as azm
from arviz_multimodal._runtime import quick_compiler, simd
from arviz_multimodal._runtime import workers as runtime
from tests import synthetic as syn


def python(code, **environment):
    # Old libraries use what their own newest dependencies deprecate.
    command = [sys.executable, "-W", "error", "-W", "ignore::DeprecationWarning", "-c", code]
    environment = os.environ | environment
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


NEW_PROCESS = """
import importlib.metadata, sys, threading, warnings
from numba.core import event
warnings.simplefilter("ignore", FutureWarning)
if importlib.metadata.version("arviz").startswith("0."):
    import arviz  # it loads pyplot, and its class is needed for the accessor
before = set(sys.modules)
with event.install_recorder("numba:compile") as compiling:
    import arviz_multimodal as azm
    print(sorted({"matplotlib.pyplot", "dask"} & (set(sys.modules) - before)))
    azm.summarize(azm.load_example("galaxies"), azm.Components("component", allocation="z"))
modules = [step.data["dispatcher"].py_func.__module__ for _, step in compiling.buffer]
print(sum(not module.startswith("arviz.") for module in modules))  # ArviZ 0.23 caches none
print(threading.active_count())
"""


def test_a_later_process_loads_little_compiles_nothing_and_leaves_no_thread():
    azm.summarize(azm.load_example("galaxies"), azm.Components("component", allocation="z"))
    assert python(NEW_PROCESS) == ["[]", "0", "1"]


EVERY_KERNEL = """
import warnings
import numpy as np
warnings.simplefilter("ignore", FutureWarning)
import arviz_multimodal as azm

rng = np.random.default_rng(0)
z = np.where(rng.random((6, 12)) < 0.1, 3, np.arange(12) // 4)
turns = np.linalg.qr(rng.normal(size=(1, 4, 2, 2)))[0]
W = (np.eye(2).repeat([3, 2], axis=0) + rng.normal(0, 0.05, (1, 4, 5, 2))) @ turns
answers = [
    *(azm.partition(z, loss=loss)["partition"]["x_item_loss"] for loss in ("vi", "nvi", "vi_lb")),
    azm.similarity(z)["similarity"]["x"],
    azm.subpartition(z[:, 2:6], prob=0.8)["subpartition"]["x_curve"],
    azm.align_loadings({"W": W}, "W", "W_dim_1", symmetry="rotation")["posterior_aligned"]["W"],
]
answers = np.concatenate([answer.values.ravel() for answer in answers]).tolist()
"""


def test_the_answers_are_the_same_with_the_jit_off():
    here = {}
    exec(EVERY_KERNEL, here)
    (line,) = python(EVERY_KERNEL + "print(*answers)", NUMBA_DISABLE_JIT="1")
    np.testing.assert_allclose(np.array(line.split(), float), here["answers"], atol=1e-7)


@pytest.fixture
def import_anew(tmp_path, monkeypatch):
    """Write modules, and import the last as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write_and_import(**sources):
        for name, source in sources.items():
            path = tmp_path / f"{name}.py"
            if not path.exists() or path.read_text() != source:
                path.write_text(source)
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module(name)

    return write_and_import


CALLEE = """
from arviz_multimodal._runtime import subroutine
@subroutine
def base():
    return {}
"""
CALLER = """
from arviz_multimodal._runtime import kernel
from some_callee import base
from some_settings import OFFSET
@kernel
def answer():
    return base() + OFFSET
"""


def test_a_kernel_is_compiled_again_only_if_what_it_uses_has_changed(import_anew):
    def run(base, settings):
        sources = {"some_callee": CALLEE.format(base), "some_settings": settings}
        answer = import_anew(**sources, some_caller=CALLER).answer
        return answer(), len(answer.stats.cache_misses)

    assert run(1, "OFFSET = 0") == (1, 1)
    assert run(1, "OFFSET = 0\nOTHER = 5") == (1, 0)
    assert run(20, "OFFSET = 0") == (20, 1)
    assert run(20, "OFFSET = 300") == (320, 1)


@pytest.mark.parametrize("is_broken", [False, True])
def test_numba_compiles_a_subroutine_apart_only_when_the_private_api_moves(
    import_anew, monkeypatch, is_broken
):
    if is_broken:
        monkeypatch.setattr(quick_compiler, "_SubroutineLibrary", None)
    sources = {"some_callee": CALLEE.format(1), "some_settings": "OFFSET = 2"}
    with event.install_recorder("numba:compile") as compiling:
        assert import_anew(**sources, some_caller=CALLER).answer() == 3
    compiled = {step.data["dispatcher"].py_func.__name__ for _, step in compiling.buffer}
    assert ("base" in compiled) == is_broken
    assert gc.isenabled()


USES_VECTORS = """
import numpy as np
from arviz_multimodal._runtime import quick_compiler, simd
@simd.bare_kernel
def use(values, bits):
    simd.prefetch_entry(bits, 0)
    marks = simd.mark_differences(simd.zeros_like(bits), simd.load(bits, 0), np.uint64(5))
    simd.store(bits, 0, simd.add_bit_counts(simd.load(bits, 0), marks))
    return simd.total(simd.load(values, 1) * simd.repeat(2.0))
"""


def test_plain_vectors_serve_when_the_private_api_moves(import_anew, monkeypatch):
    assert simd.has_fast_vectors()  # or this release of numba has broken them
    monkeypatch.setattr(simd.llvm_vectors, "prefetch_entry", lambda *_: None)
    monkeypatch.setattr(simd, "cache_name", lambda _: "not_cached")
    assert not simd.has_fast_vectors.__wrapped__()
    monkeypatch.setattr(simd, "has_fast_vectors", lambda: False)
    bits = np.arange(16, dtype=np.uint64)
    assert import_anew(uses_vectors=USES_VECTORS).use(np.arange(32.0), bits) == 2 * sum(
        range(16, 32)
    )
    assert bits.tolist() == [n + (n ^ 5).bit_count() for n in range(16)]


def test_each_thread_of_the_pool_holds_openmp_to_one_thread():
    try:
        openmp = ctypes.CDLL("libgomp.so.1")
    except OSError:
        pytest.skip("GNU OpenMP is not installed")
    runtime._thread_pools.cache_clear()
    before = openmp.omp_get_max_threads()
    assert runtime.Workers(2).map(lambda _: openmp.omp_get_max_threads(), range(4)) == [1] * 4
    assert openmp.omp_get_max_threads() == before


def test_brief_work_stays_in_the_calling_thread():
    def threads(nanoseconds):
        return runtime.Workers().for_work(nanoseconds).map(lambda _: threading.get_ident(), [0])

    assert threads(1e3) == [threading.get_ident()] != threads(1e9)


def test_threads_change_no_answer():
    draws = xr.merge(
        [syn.switched(syn.mixture(draws=900)[0]), syn.turned(syn.factors(draws=900), "rotation")]
    )
    loadings = azm.Loadings("W", ["factor", "factor_to"], symmetry="rotation", linked=["F", "Phi"])

    def summarize(n_jobs):
        return azm.summarize(draws, syn.components(), loadings, n_jobs=n_jobs)

    # BLAS rounds by its own number of threads, which calls that overlap change for each other.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(2) as pool:
        expected = summarize(1)
        for out in pool.map(summarize, [2, 5]):
            for name in syn.groups(expected):
                xr.testing.assert_identical(syn.group(out, name), syn.group(expected, name))


def test_calls_that_overlap_hold_blas_to_one_thread_and_leave_it_as_it_was():
    def blas_threads(_=None):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    runtime._thread_pools.cache_clear()
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        first, second = (runtime.Workers(1).stream(blas_threads, [0, 1]) for _ in range(2))
        assert next(first) == next(second) == {1}
        list(first), list(second)
        assert blas_threads() == before


def test_progress_shows_only_for_long_work_that_allows_it(capsys, monkeypatch):
    runtime.Workers().map(abs, range(3), "Working")
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(runtime, "QUIET_SECONDS", 0)
    runtime.Workers(progressbar=False).map(abs, range(3), "Working")
    assert capsys.readouterr().err == ""
    runtime.Workers().map(abs, range(3), "Working")
    assert "Working" in capsys.readouterr().err


def test_one_long_task_shows_a_bar_before_it_ends(capsys, monkeypatch):
    def shown_in_time(number):
        for _ in range(300):
            if "Working" in capsys.readouterr().err:
                return True
            threading.Event().wait(0.1)

    monkeypatch.setattr(runtime, "QUIET_SECONDS", 0.1)
    assert runtime.Workers().map(shown_in_time, [0], "Working") == [True]


def test_ctrl_c_stops_running_tasks_and_cancels_the_rest():
    workers, stopped = runtime.Workers(1), []

    def task(number):
        threading.Event().wait(0.2)
        os.kill(os.getpid(), signal.SIGINT)
        for _ in range(3000):
            if not workers.stop[0]:
                threading.Event().wait(0.01)
        stopped.append(bool(workers.stop[0]))

    with pytest.raises(KeyboardInterrupt):
        workers.map(task, np.arange(50))
    assert stopped == [True]


def test_ctrl_c_reaches_a_thread_that_was_still_starting(monkeypatch):
    workers, started, stopped = runtime.Workers(1), [], []
    running, returned, start = threading.Event(), threading.Event(), threading.Thread.start

    def interrupted_start(thread):
        start(thread)
        started.append(thread)
        running.wait()
        raise KeyboardInterrupt

    def task(number):
        running.set()
        returned.wait(30)
        stopped.append(bool(workers.stop[0]))

    monkeypatch.setattr(threading.Thread, "start", interrupted_start)
    with pytest.raises(KeyboardInterrupt):
        workers.map(task, [0])
    returned.set()
    started[0].join()
    assert stopped == [True]
