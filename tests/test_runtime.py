"""Importing, threads, progress and Ctrl-C."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from threadpoolctl import threadpool_info

import arviz_multimodal as azm
from arviz_multimodal import _runtime as runtime
from tests import synthetic as syn


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


COUNT_KERNELS = """
import sys
from numba.core.dispatcher import Dispatcher
kernels = [
    kernel for name, module in list(sys.modules.items()) if name.startswith("arviz_multimodal")
    for kernel in vars(module).values() if isinstance(kernel, Dispatcher)
]
print(sum(len(k.signatures) for k in kernels), sum(len(k.stats.cache_misses) for k in kernels))
"""


def test_importing_compiles_nothing_and_loads_neither_pyplot_nor_dask():
    code = """
import importlib.metadata, sys
if importlib.metadata.version("arviz").startswith("0."):
    import arviz  # it loads pyplot, and its class is needed for the accessor
before = set(sys.modules)
import arviz_multimodal
print(len({"matplotlib.pyplot", "dask"} & (set(sys.modules) - before)))
"""
    assert python(code + COUNT_KERNELS) == ["0", "0", "0"]


def test_a_later_process_reuses_the_compiled_kernels():
    code = """
import arviz_multimodal as azm
azm.summarize(azm.load_example("galaxies"), azm.Components("component", allocation="z"))
"""
    python(code)
    loaded, compiled = map(int, python(code + COUNT_KERNELS))
    assert (loaded > 0, compiled) == (True, 0)


def test_threads_change_no_answer_and_leave_blas_as_it_was():
    draws = xr.merge(
        [syn.switched(syn.mixture(draws=900)[0]), syn.turned(syn.factors(draws=900), "rotation")]
    )
    loadings = azm.Loadings("W", ["factor", "factor_to"], symmetry="rotation", linked=["F", "Phi"])

    def summarize(n_jobs):
        return azm.summarize(draws, syn.components(), loadings, n_jobs=n_jobs)

    expected, before = summarize(1), threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        for out in pool.map(summarize, [1, 2, 5]):
            for name in syn.groups(expected):
                xr.testing.assert_identical(syn.group(out, name), syn.group(expected, name))
    assert threadpool_info() == before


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


def test_no_thread_outlives_a_call():
    code = """
import threading
import arviz_multimodal as azm
azm.similarity([[0, 0, 1], [0, 1, 1]])
print(threading.active_count())
"""
    assert python(code) == ["1"]
