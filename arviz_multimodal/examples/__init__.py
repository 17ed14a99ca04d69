"""Small real fits, made by ``scripts/fit_examples.py``."""

from pathlib import Path

from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.files import as_native, load_tree
from arviz_multimodal.errors import check_choice

EXAMPLES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.nc"))}


def load_example(name: str) -> Data:
    """Load a small PyMC fit of 4 chains of 250 draws, whose chains disagree by a symmetry.

    Parameters
    ----------
    name : {"galaxies", "wine"}
        ``"galaxies"`` is a mixture of three normals, with ``w``, ``mu`` and ``sigma`` along
        ``component`` and labels ``z``. Its data are the velocities of 82 galaxies, from Postman,
        Huchra and Geller (1986) and Roeder (1990), as in R's MASS package.

        ``"wine"`` is a model with three unconstrained factors: loadings ``W``, scores ``F`` and
        noise scales ``psi``. Its data are 13 measurements of 60 wines, every third of those of
        Forina and others in the UCI Machine Learning Repository (CC BY 4.0), standardised.

    Returns
    -------
    InferenceData or DataTree

    See Also
    --------
    summarize : The first call to try on it.

    Examples
    --------
    >>> azm.load_example("galaxies")["posterior"]["mu"].shape
    (4, 250, 3)
    """
    check_choice("example", name, EXAMPLES)
    return as_native(load_tree(EXAMPLES[name]))
