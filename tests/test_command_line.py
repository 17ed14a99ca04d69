import io
import re

import arviz as az
import matplotlib.pyplot as plt
import pytest
import xarray as xr

from arviz_multimodal.__main__ import main
from tests import synthetic as syn

MIXTURE = ["--components", "k", "k_to", "--allocation", "z"]


@pytest.fixture
def saved(tmp_path):
    syn.container(posterior=syn.switched(syn.mixture()[0])).to_netcdf(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@pytest.fixture(autouse=True)
def thumbnails(monkeypatch):
    """Pictures are saved small and without a layout, as no test here looks at them."""

    def save(path, **options):
        plt.gcf().set_layout_engine("none")
        plt.gcf().savefig(path, dpi=20)

    monkeypatch.setattr(plt, "savefig", save)


def test_the_example_is_summarised_saved_and_drawn(tmp_path, capsys):
    main(["--example", "galaxies", "-o", str(tmp_path / "out.nc"), "--plots", str(tmp_path / "p")])
    printed = capsys.readouterr().out
    assert "symmetry" in printed
    assert "3 clusters" in printed
    assert re.search(r"^A +7 +9\.7\d \[", printed, re.M)  # the table: a size, and mu
    assert sorted(path.name for path in (tmp_path / "p").iterdir()) == [
        "aligned_trace.png",
        "components.png",
        "membership.png",
        "psm.png",
    ]
    assert syn.worst_rhat(syn.aligned(az.from_netcdf(tmp_path / "out.nc"))) < 1.05


def test_a_factor_model(tmp_path):
    role = ["--loadings", "W", "--factor-dims", "factor", "--symmetry", "rotation", "--linked", "F"]
    truth = syn.factors(size=2, items=4).isel(person=[0])
    syn.container(posterior=syn.turned(truth, "rotation")[["W", "F"]]).to_netcdf(
        tmp_path / "fit.nc"
    )
    outputs = ["-o", str(tmp_path / "out.nc"), "--plots", str(tmp_path)]
    main([str(tmp_path / "fit.nc"), *role, *outputs])
    aligned = syn.aligned(az.from_netcdf(tmp_path / "out.nc"))
    xr.testing.assert_allclose(aligned, truth[["W", "F"]], atol=0.15)
    assert (tmp_path / "loadings.png").exists()


def test_a_report_is_written(saved, capsys, monkeypatch):
    monkeypatch.setattr(
        "arviz_multimodal.reporting.page.rendering.figures_for", lambda *arguments: []
    )
    page = saved.with_name("page.html")
    main([str(saved), *MIXTURE, "--report", str(page)])
    assert "4 clusters, of 12, 12, 12 and 12 items" in page.read_text(encoding="utf-8")
    assert f"Wrote {page}" in capsys.readouterr().out


def test_writing_over_the_input_keeps_it(saved):
    main([str(saved), *MIXTURE, "-o", str(saved)])
    out = az.from_netcdf(saved)
    xr.testing.assert_equal(syn.group(out, "posterior"), syn.switched(syn.mixture()[0]))
    xr.testing.assert_equal(syn.aligned(out), syn.mixture()[0])


def test_a_failed_write_leaves_the_old_file_alone(saved, monkeypatch):
    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(type(saved), "write_bytes", fill_the_disk)
    with pytest.raises(SystemExit):
        main([str(saved), *MIXTURE, "-o", str(saved)])
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("FIT --components state", "no dim 'state'"),
        ("FIT --allocation mu", "fractional"),
        ("FIT --loadings mu", "needs --symmetry"),
        ("FIT --loadings mu --symmetry rotation", "needs --factor-dims"),
        ("FIT --linked mu", "need --loadings"),
        ("FIT --allocation z -o FIT/x/out.nc", "folder that exists"),
        ("FIT --allocation z --report FIT/x/page.html", "folder that exists"),
        ("FIT --allocation z --report FIT", "would replace the draws"),
        ("FIT.missing --allocation z", "no file"),
        (f"{__file__} --allocation z", "as netCDF"),
        ("--example iris", "invalid choice"),
        ("", "required"),
    ],
)
def test_a_mistake_gets_one_line(saved, capsys, arguments, cause):
    with pytest.raises(SystemExit) as stop:
        main([word.replace("FIT", str(saved)) for word in arguments.split()])
    (line,) = capsys.readouterr().err.splitlines()
    assert stop.value.code != 0
    assert cause in line


def test_a_console_that_lacks_a_variables_letters(tmp_path, monkeypatch):
    fit, out = tmp_path / "fit.nc", tmp_path / "out.nc"
    syn.switched(syn.mixture()[0])[["mu"]].rename(mu="μ").to_netcdf(fit, engine="h5netcdf")
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    monkeypatch.setattr("sys.stdout", console)
    main([str(fit), "-o", str(out)])
    assert rb"\u03bc" in console.buffer.getvalue()
    assert "μ" in az.from_netcdf(out)["posterior_aligned"]
