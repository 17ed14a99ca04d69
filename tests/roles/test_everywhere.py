"""Each role through the command line, a saved file, the readers of results, and Dask."""

import pytest
import xarray as xr

import arviz_multimodal as azm
from arviz_multimodal.__main__ import main
from arviz_multimodal.data.files import load_tree, save_tree
from arviz_multimodal.suggestion.angles import angles
from arviz_multimodal.suggestion.proposals import (
    possible_factorizations,
    possible_positions,
)
from tests import synthetic as syn
from tests.roles import planted

CASES = {
    "positions": (
        planted.points(scale=True)[0],
        [azm.Positions("z", "node", "axis", linked="centre", scale=True)],
        "--positions z centre --item-dim node --axis-dim axis --scale",
    ),
    "angles": (
        planted.angles()[0],
        [azm.Periodic("mu"), azm.Components("k")],
        "--periodic mu --components k",
    ),
    "implied": (
        planted.implied(3)[0],
        [azm.Components("k", shares="theta", contrasts=["b", "zeroed"])],
        "--components k --shares theta --contrasts b zeroed",
    ),
    "analysers": (
        planted.analysers()[0],
        [
            azm.Components("k"),
            azm.Loadings("W", "factor", symmetry="rotation", linked="F", within="k"),
        ],
        "--components k --loadings W --factor-dims factor --symmetry rotation --linked F "
        "--loadings-within k",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_from_the_command_line_and_on_dask(case, tmp_path):
    raw, roles, flags = CASES[case]
    save_tree(xr.DataTree.from_dict({"posterior": raw, "other": raw}), tmp_path / "fit.nc")
    main([str(tmp_path / "fit.nc"), "-o", str(tmp_path / "out.nc"), *flags.split()])
    out = load_tree(tmp_path / "out.nc")
    aligned = syn.aligned(out)
    assert out["modes"].sizes["mode"] == 1
    assert azm.diagnose(out)["r_hat"].max() < 1.1  # as high as so few draws go by chance
    carried = azm.apply_alignment(out, "other")
    xr.testing.assert_allclose(syn.group(carried, "other_aligned"), aligned)
    axes = azm.plot_aligned_trace(out, max_rows=1)
    assert all("Aligned, R-hat" in ax.get_title("left") + ax.get_title() for ax in axes[:, 1])

    lazy = syn.aligned(azm.summarize(raw.chunk(chain=1), *roles, using=[r.aligner for r in roles]))
    assert all(variable.chunks for variable in lazy.values())
    xr.testing.assert_allclose(lazy.compute(), aligned)


@pytest.mark.parametrize("case", ["positions", "angles"])
def test_the_shapes_propose_the_role(case):
    raw, (role, *_), _ = CASES[case]
    assert role in [
        *possible_positions(raw),
        *possible_factorizations(raw),
        *(a.role for a in angles(raw)),
    ]
