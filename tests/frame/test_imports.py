"""Imports point one way, and the array layer never meets xarray."""

import ast
import graphlib
import inspect
import re
from pathlib import Path

import arviz_multimodal as azm
from arviz_multimodal.roles import BUILT_IN

ROOT = Path(azm.__file__).parent
# From the bottom. A part may import those before it.
PARTS = [
    *("errors", "_runtime", "data", "examples", "symmetry", "action", "invariants", "roles"),
    *("registry", "overlay", "model", "context", "alignment", "partitions", "mixtures"),
    *("factors", "geometry"),
    *("suggestion", "multimodality", "exploring", "resampling", "reordering", "summary"),
    *("reporting", "prior_effects"),
    *("accessor", "role_flags", "__init__", "__main__"),
]
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for path in ROOT.rglob("*.py")
}


def imported(tree):
    """Our own modules by their name in TREES, and other packages by theirs. Late imports count."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for top, *rest in (f"{prefix}{alias.name}".split(".") for alias in node.names):
                paths = [rest, [*rest, "__init__"], rest[:-1], [*rest[:-1], "__init__"]]
                own = (name for name in map(".".join, paths) if name in TREES)
                yield next(own) if top == azm.__name__ else f"/{top}"


IMPORTS = {name: {*imported(tree)} for name, tree in TREES.items()}


def test_imports_point_down_and_form_no_cycle():
    def level(module):
        return PARTS.index(module.split(".")[0])

    upward = [(a, b) for a in TREES for b in IMPORTS[a] & TREES.keys() if level(b) > level(a)]
    assert upward == []
    graphlib.TopologicalSorter(IMPORTS).prepare()


def test_a_module_with_an_underscore_never_imports_xarray_even_indirectly():
    labelled = {"/xarray"}
    for name in graphlib.TopologicalSorter(IMPORTS).static_order():
        if IMPORTS.get(name, set()) & labelled:
            labelled.add(name)
    assert "context" in labelled
    assert [name for name in labelled if re.search(r"(^|\.)_[^_]", name)] == []


def test_only_a_roles_own_file_asks_for_its_type():
    """Any function may refuse an argument of the wrong type."""
    roles = {kind.__name__ for kind in BUILT_IN}
    branches = (
        node for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.If)
    )
    guards = {
        getattr(node.test, "operand", None)
        for node in branches
        if isinstance(node.body[0], ast.Raise)
    }
    found = [
        (name, node.lineno)
        for name, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "isinstance"
        if node not in guards
        if roles & {getattr(part, "id", "") for part in ast.walk(node.args[1])}
    ]
    assert found == []


def test_no_public_name_hides_a_module():
    assert {*azm.__all__} & {name.split(".")[0] for name in TREES} == set()
    assert not any(inspect.ismodule(getattr(azm, name)) for name in azm.__all__)
