"""What the tests and the docstring examples share, and the order in which they run."""

import gc
import signal
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import arviz_multimodal as azm
from arviz_multimodal import examples, registry

matplotlib.use("Agg")

# These folders compile few kernels of partitions/. Later tests use the whole package.
APART_FROM_PARTITIONS = tuple(
    f"tests/{folder}/" for folder in ("symmetry", "alignment", "mixtures", "factors", "model")
)
# With the tests that read the reference folder, these are left out unless -m asks for them.
THOROUGH = (
    "tests/robustness/",
    "tests/multimodality/test_bridge.py",
    "tests/multimodality/test_mass.py",
    "tests/multimodality/test_orientations.py",
    "tests/partitions/test_streaming.py",
    "tests/plots/test_conventions.py",
    "tests/reporting/test_report.py",
    "tests/roles/test_everywhere.py",
    "tests/test_dask.py",
    "tests/test_runtime.py",
)


def pytest_itemcollected(item):
    is_live = item.nodeid.startswith("tests/live/")
    if item.nodeid.startswith(THOROUGH) or ("reference" in item.fixturenames and not is_live):
        item.add_marker("thorough")


def pytest_ignore_collect(collection_path):
    """Import only the modules that have examples: some others need PyMC or NumPyro."""
    in_package = collection_path.is_relative_to(Path(__file__).parent / "arviz_multimodal")
    if in_package and collection_path.suffix == ".py":
        return b">>> " not in collection_path.read_bytes() or None  # None leaves it to pytest
    return None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Start the two workers on different kernels, so that each finds the other's in the cache.

    Work stealing gives the first half of the list to one worker and the second to the other.
    """
    if hasattr(config, "workerinput"):
        first = [item for item in items if item.nodeid.startswith("tests/partitions/")]
        rest = [item for item in items if not item.nodeid.startswith("tests/partitions/")]
        rest.sort(key=lambda item: not item.nodeid.startswith(APART_FROM_PARTITIONS))
        second_half = len(items) - len(items) // 2
        items[:] = first + rest[second_half:] + rest[:second_half]


def pytest_collection_finish(session):
    if hasattr(session.config, "workerinput"):  # each has one core; -n 0 leaves BLAS as users do
        threadpool_limits(1, user_api="blas")
    # A shell's background job ignores Ctrl-C, which some tests send.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Spare the garbage collector from walking every imported library, again and again.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def _read_each_example_once():
    read = cache(examples.load_tree)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(examples, "load_tree", lambda path: read(path).copy(deep=True))
        yield


@pytest.fixture(autouse=True)
def _forget_new_summarizers(monkeypatch):
    monkeypatch.setattr(registry, "_REGISTRY", {k: dict(v) for k, v in registry._REGISTRY.items()})


@pytest.fixture(autouse=True)
def _example_namespace(doctest_namespace):
    doctest_namespace.update(azm=azm, np=np)
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
