"""Draw the README's picture: ``python scripts/draw_readme_picture.py``."""

from pathlib import Path

from PIL import Image

import arviz_multimodal as azm

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "aligned_trace.png"

if __name__ == "__main__":
    out = azm.relabel(azm.load_example("galaxies"), "component", allocation="z")
    axes = azm.plot_aligned_trace(out, var_names=["mu", "w"])
    axes[0, 0].figure.savefig(PICTURE, dpi=100)
    # A palette makes the file much smaller.
    Image.open(PICTURE).convert("RGB").quantize(128).save(PICTURE, optimize=True)
