"""The definitions, written as plainly as possible, and small posteriors to try them on."""

import numpy as np

LOSSES = [
    ("vi", 1.0),
    ("vi", 0.5),
    ("binder", 1.0),
    ("binder", 1.4),
    ("omari", 1.0),
    ("nvi", 1.0),
    ("id", 1.0),
    ("nid", 1.0),
    ("vi_lb", 1.0),
]


def together(labels):
    labels = np.asarray(labels)
    return labels[..., :, None] == labels[..., None, :]


def same_partition(left, right):
    return np.array_equal(together(left), together(right))


def ratio(top, bottom):
    defined = np.abs(bottom) > 1e-12
    return np.where(defined, top / np.where(defined, bottom, 1), 0.0)


def draw_losses(draws, estimate, loss="vi", a=1.0):
    """Broadcasts over leading axes of the estimate."""
    z, c = together(draws), together(estimate)[..., None, :, :]
    n = z.shape[-1]
    hz, hc, hj = (-np.log2(pairs.mean(-1)).mean(-1) for pairs in (z, c, z & c))
    if loss in ("vi", "vi_lb"):
        return 2 * hj - a * hz - (2 - a) * hc
    if loss == "binder":
        return (a * (z & ~c) + (2 - a) * (c & ~z)).mean((-1, -2))
    if loss == "omari":
        rz, rc, rj = ((p.sum((-1, -2)) - n) / max(n * (n - 1), 1) for p in (z, c, z & c))
        return ratio((rz + rc) / 2 - rj, (rz + rc) / 2 - rz * rc)
    if loss == "nvi":
        return ratio(2 * hj - hz - hc, hj)
    distance = hj - np.minimum(hz, hc)
    return distance if loss == "id" else ratio(distance, np.maximum(hz, hc))


def expected_loss(draws, estimate, loss="vi", a=1.0):
    if loss != "vi_lb":
        return draw_losses(draws, estimate, loss, a).mean(-1)
    psm, c = together(draws).mean(0), together(estimate)
    return np.log2(c.sum(-1) * psm.sum(-1) / (psm * c).sum(-1) ** 2).mean(-1)


def every_partition(n_items):
    if n_items == 0:
        return np.zeros((1, 0), int)
    smaller = every_partition(n_items - 1)
    return np.array([[*p, k] for p in smaller for k in range(p.max(initial=-1) + 2)])


def noisy(seed, n_draws=40, n_items=30, n_clusters=4, noise=0.3):
    """Draws that scatter around one partition, each with labels of its own."""
    rng = np.random.default_rng(seed)
    draws = np.tile(rng.integers(n_clusters, size=n_items), (n_draws, 1))
    moved = rng.random(draws.shape) < noise * 2 * rng.random(n_items)
    draws[moved] = rng.integers(n_clusters + 2, size=moved.sum())
    return np.array([rng.permutation(n_clusters + 2)[draw] for draw in draws])
