"""A fit's weighted draws as equally weighted ones, in every group that has them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.data import _resampling
from arviz_multimodal.data.containers import Container, follows_draws
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    as_names,
    event_dims,
    flatten,
    is_sampled,
    select,
    with_sample_dims,
)
from arviz_multimodal.data.ledger import Ledger
from arviz_multimodal.data.observed import DATA_GROUPS
from arviz_multimodal.data.steps import is_result
from arviz_multimodal.data.weights import (
    SOURCE,
    Stored,
    source_draws,
    statistics_group,
    unequal_weights,
)
from arviz_multimodal.errors import listing, warn

FEW_EFFECTIVE_DRAWS = 100  # below which a mass of one half has an error over 0.05
PROBED_VARIABLES, PROBED_ENTRIES = 16, 4  # whose order shows whether draws are a Markov chain's
SEED = 0  # for weights that are found, so that every call on a fit has the same draws


def with_equal_weights(container: Container, settings: Any) -> tuple[Container, Any]:
    """The fit with any weights that it stores used up, and the settings that then apply."""
    found = unequal_weights(container.groups, container.group, container.is_table)
    if not found:
        return container, settings
    coords = dict(settings.get("coords") or {})
    of_samples = {dim: coords.pop(dim) for dim in SAMPLE_DIMS if dim in coords}
    fit = Weighted(container, as_names(settings.get("sample_dims")), of_samples)
    groups = fit.resampled(fit.agreed_weights(found), found, np.random.default_rng(SEED))
    resampled = replace(container, groups=groups, weighted_shape=fit.shape)
    return resampled, {**settings, "coords": coords, "sample_dims": None}


def refuse_per_draw(container: Container, arguments: Mapping[str, Any]) -> None:
    """Values that the user gives for each weighted draw would not follow its resampling."""
    shape = container.weighted_shape
    for name, value in arguments.items() if shape else ():
        leading = getattr(value, "shape", ())[:2]
        is_named = "draw" in (value if isinstance(value, Mapping) else getattr(value, "dims", ()))
        if is_named or leading == shape or leading[:1] == (shape[0] * shape[1],):
            raise ValueError(
                f"The draws have weights, and are resampled, so {name}= would refer to other "
                "draws. Call data = resample(data) first, and take it from that."
            )


@dataclass
class Weighted:
    """The weighted draws of one group, and whatever else was stored for each."""

    container: Container
    sample_dims: tuple[str, ...]
    coords: Mapping[str, Any]

    @cached_property
    def draws(self) -> xr.Dataset:
        return self._selected(self.container.groups[self.container.group])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.draws.sizes[dim] for dim in SAMPLE_DIMS)

    def _selected(self, dataset: xr.Dataset) -> xr.Dataset:
        return select(with_sample_dims(dataset, self.sample_dims), self.coords)

    def agreed_weights(self, found: list[Stored]) -> Array:
        """The weights that these variables all give."""
        if (first := found[0]).doubt:
            argument = "log_weights" if first.is_log else "weights"
            raise ValueError(
                f"{first.name!r} in {first.group} may be the weights of the draws, or "
                f"{first.doubt}. If it is their weights, call data = resample(data, {argument}="
                f"{first.name!r}) first. If not, rename it."
            )
        groups = self.container.groups
        weights = [self.weights(groups[each.group][each.name], each.is_log) for each in found]
        if not all(np.allclose(w / w.sum(), weights[0] / weights[0].sum(), 1e-3) for w in weights):
            raise ValueError(
                f"{listing(each.name for each in found)} give different weights. Name the right "
                "one to resample, with weights= or log_weights=."
            )
        return weights[0]

    def weights(self, given: Any, are_logs: bool) -> Array:
        """Checked, as (chain, draw). Whole numbers stay so."""
        values = self._per_sample(given)
        if np.isnan(values).any() or np.isposinf(values).any():
            raise ValueError("The weights have NaN or infinite values. Give such draws no weight.")
        if not are_logs and values.min() < 0:
            raise ValueError(
                "The weights have negative values. If they are logs, pass log_weights= to resample."
            )
        if values.max() == (-np.inf if are_logs else 0):
            raise ValueError("Every weight is zero. If they underflowed, pass log_weights=.")
        if are_logs:
            return np.exp(values - values.max())
        return values if (values % 1 == 0).all() and values.max() < 2**53 else values / values.max()

    def _per_sample(self, given: Any) -> Array:
        if isinstance(given, xr.DataArray):
            dataset = with_sample_dims(given.to_dataset(name="w"), self.sample_dims)
            for dim in SAMPLE_DIMS:
                own, wanted = dataset.indexes[dim], self.draws.indexes[dim]
                if (dim in given.coords or dim in self.coords) and not own.equals(wanted):
                    if not wanted.isin(own).all():
                        raise ValueError(f"The weights lack some of the labels along {dim!r}.")
                    dataset = dataset.sel({dim: wanted})
            given = dataset["w"] if event_dims(dataset["w"]) else flatten(dataset["w"])
        values, shape = np.asarray(given, float), self.shape
        if values.shape not in (shape, (shape[0] * shape[1],)):
            raise ValueError(
                f"The weights must be one number a draw, of shape {shape}; got {values.shape}."
            )
        return values.reshape(shape)

    def resampled(
        self, weights: Array, used: Iterable[Stored], rng: np.random.Generator
    ) -> dict[str, xr.Dataset]:
        """All groups, without the ``used`` variables or earlier results."""
        group, statistics = self.container.group, statistics_group(self.container.group)
        if is_result(self.draws):
            raise ValueError(f"Resample the raw draws, not {group!r}; then summarise them.")
        ledger = Ledger(self.container.groups, group)
        ledger.drop(step.key for step in ledger.steps.values() if step.source["group"] == group)
        groups = ledger.groups
        for each in used:
            groups[each.group] = groups[each.group].drop_vars(each.name, errors="ignore")
        stats = groups.get(statistics, xr.Dataset())
        earlier = source_draws(self._selected(groups[statistics])) if SOURCE in stats else None
        origin = np.arange(weights.size) if earlier is None else earlier
        size = _resampling.effective_size(np.bincount(origin, weights.ravel()))
        if size < FEW_EFFECTIVE_DRAWS:
            warn(
                f"The weights' effective size is only {size:.1f}, of {weights.size} draws, and the "
                f"heaviest draw has {weights.max() / weights.sum():.0%} of the weight. Summaries "
                "will be noisy, and may miss modes. Run the sampler for longer, or use a closer "
                "proposal."
            )
        n_draws = self._n_in_order(weights, groups[group]) if earlier is None else 0
        rows = (
            _resampling.in_order(weights, n_draws)
            if n_draws
            else _resampling.shuffled(weights, rng)
        )
        for name, dataset in groups.items():
            if follows_draws(name, group) and name not in DATA_GROUPS:
                groups[name] = self._at(name, dataset, rows)
        if not n_draws:
            source = xr.Variable(SAMPLE_DIMS, origin[rows], {"effective_size": size})
            labels = {dim: groups[group][dim].variable for dim in SAMPLE_DIMS}
            stats = groups.get(statistics, xr.Dataset())
            groups[statistics] = stats.assign({SOURCE: source}).assign_coords(labels)
        return {name: found for name, found in groups.items() if found or name != statistics}

    def _n_in_order(self, weights: Array, draws: xr.Dataset) -> int:
        """The length of chains that keep their order, or 0 if the draws are to be shuffled.

        Shuffling would hide a Markov chain's warm-up, and that chains never crossed.
        """
        if not weights.any(axis=1).all() or not np.ptp(weights, axis=1).any():
            return 0  # these weigh whole chains against each other
        if _resampling.are_counts(weights):
            return _resampling.n_counted(weights)
        # Chains of different lengths end in draws of no weight.
        n_drawn = weights.shape[1] - (weights[:, ::-1] > 0).argmax(axis=1).max()
        return weights.shape[1] * _resampling.are_markov(self._probes(draws)[..., :n_drawn])

    def _probes(self, draws: xr.Dataset) -> Array:
        numeric = [
            v for v in self._selected(draws).values() if is_sampled(v) and v.dtype.kind == "f"
        ]
        probes = [np.empty((self.shape[0] * self.shape[1], 0))]
        for position in spaced_rows(len(numeric), PROBED_VARIABLES):
            entries = flatten(numeric[position]).reshape(len(probes[0]), -1)
            probes.append(np.asarray(entries[:, spaced_rows(entries.shape[1], PROBED_ENTRIES)]))
        return np.hstack(probes).T.reshape(-1, *self.shape)

    def _at(self, name: str, dataset: xr.Dataset, rows: Array) -> xr.Dataset:
        """A group at these positions of the draws. One without draws is unchanged."""
        if not {*dataset.dims} & {*SAMPLE_DIMS, "sample", *self.sample_dims}:
            return dataset
        dataset, labels = self._selected(dataset), self.draws.indexes
        if not all(dataset.indexes[dim].equals(labels[dim]) for dim in SAMPLE_DIMS):
            raise ValueError(
                f"The group {name!r} has other chains or draws than {self.container.group!r}, so "
                "it cannot be resampled with it. Select the same draws from both, or drop it."
            )
        positions = (xr.Variable(SAMPLE_DIMS, index) for index in divmod(rows, self.shape[1]))
        picked = dataset.drop_vars(SAMPLE_DIMS).isel(dict(zip(SAMPLE_DIMS, positions, strict=True)))
        draw = labels["draw"] if rows.shape == self.shape else np.arange(rows.shape[1])
        return picked.assign_coords(chain=labels["chain"], draw=draw).drop_encoding()
