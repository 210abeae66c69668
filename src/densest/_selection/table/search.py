"""The whole fit of a mixed table: describe its columns, fit the members, and blend them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from densest._fits.table.blend import Blend
from densest._fits.table.fit import HeldOut, TableFit
from densest._fits.table.view import EVERY_FOLD, View, joined, normalised
from densest._selection.table.members import Member, MemberSearch, Mixture, ViewRows, slot_shares
from densest._selection.table.normalisers import VIEWS, FittedNormaliser
from densest._selection.table.rows import ENOUGH_HELD_OUT, WeightedRows, folds_and_size
from densest._selection.table.variables import describe_category, describe_ordered, empty_category
from densest._selection.table.weights import stack
from densest._stats.components import Components
from densest._stats.domain import Domain
from densest._stats.folds import Fold
from densest._stats.normalisers import Normaliser
from densest._stats.variables import Variable, Variables, with_levels
from densest._types import Floats, Generator, Ints
from densest._validation.encoding import CategoryEncoding, TableEncoding

MOST_ROWS = 1 << 17  # a longer table is subsampled
# The broad member, which gives any row a fair density: independent normals in the first view. The
# wider ones are so light that they are seldom drawn.
BROAD_STDS, BROAD_WEIGHTS = np.array([1.5, 3, 9]), np.array([0.9899, 0.01, 0.0001])
BROAD = "broad"


class Description(NamedTuple):
    """All that is inferred from each column alone. A classifier's classes share one."""

    encoding: TableEncoding
    variables: Variables
    normalisers: list[list[FittedNormaliser]]  # for each ordered column, and each view

    @property
    def has_values(self) -> bool:
        """Whether any column has values other than categories and atoms."""
        return any(each.lattice.step < np.inf for each in self.variables.ordered.values())

    def normalisers_of(self, view: int) -> tuple[Normaliser, ...]:
        return tuple(each[view].normaliser for each in self.normalisers)


class Candidate(NamedTuple):
    view: int
    member: Member

    @property
    def n_components(self) -> int:
        return sum(len(each.probabilities) for each in self.member.mixtures)


def describe(data: WeightedRows, encoding: TableEncoding, domain: Domain) -> Description:
    variables: list[Variable] = []
    normalisers = []
    for j, own in enumerate(encoding.of_columns):
        present = np.flatnonzero(~np.isnan(data.rows[:, j]))
        if len(present) == 0:
            variables.append(empty_category())
            continue
        column = data._replace(rows=data.rows[:, j : j + 1]).take(present)
        if isinstance(own, CategoryEncoding):
            variables.append(describe_category(column, len(own.levels)))
            continue
        limits = domain.low[j], domain.high[j], domain.period[j] > 0
        ordered, own_normalisers = describe_ordered(column.at_most(MOST_ROWS), *limits)
        variables.append(ordered)
        normalisers.append(own_normalisers)
    return Description(encoding, Variables(tuple(variables)), normalisers)


def fit_table(data: WeightedRows, description: Description, generator: Generator) -> TableFit:
    data = data.at_most(MOST_ROWS)
    return fit_in_folds(data, description, *folds_and_size(data, description.has_values), generator)


def fit_in_folds(
    data: WeightedRows,
    description: Description,
    folds: list[Fold],
    size: float,
    generator: Generator,
) -> TableFit:
    """`data` comes from `at_most`, and is worth `size` independent rows."""
    encoding, weights = description.encoding, data.weights * (size / data.weights.sum())
    candidates = list(_candidates(data.rows, weights, folds, description, generator))
    shares = np.ones(1)
    if len(candidates) > 1:
        held_out = np.array([each.member.held_out for each in candidates])
        sizes = np.array([each.n_components for each in candidates])
        shares = stack(held_out, weights[_held_out_rows(folds)], sizes, min(1 / size, 0.5))
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    chosen = [candidates[place] for place in order]
    names = tuple(
        member.name + f", {VIEWS[view]}" * description.has_values for view, member in chosen
    )
    blend = Blend(description.variables, _views(chosen, shares[order], description))
    return TableFit(
        encoding.columns,
        encoding,
        blend,
        names,
        _held_out(data, folds, blend.variables),
        n_effective=size,
    )


def _candidates(
    rows: Floats, weights: Floats, folds: list[Fold], description: Description, generator: Generator
) -> Iterator[Candidate]:
    """The broad member, and then those of each view."""
    variables, best_score = description.variables, -np.inf
    split = variables.split(rows, generator)
    for view in range(len(VIEWS) if description.has_values else 1):
        images, log_jacobians = normalised(split.values, description.normalisers_of(view))
        optimism = sum(each[view].optimism for each in description.normalisers)
        view_rows = ViewRows(images, split.codes, weights, log_jacobians - optimism)
        if view == 0:
            broad = _broad_mixture(images.shape[1], slot_shares(split.codes, weights, variables))
            logs = view_rows.log_density(broad, _held_out_rows(folds))
            yield Candidate(view, Member(BROAD, [broad], logs))
        if folds and not variables.is_empty.all():
            search = MemberSearch(view_rows, variables, folds, generator)
            yield from (Candidate(view, member) for member in search.members(best_score))
            best_score = max(best_score, search.best_score)


def _broad_mixture(d: int, shares: Floats) -> Mixture:
    covariances = BROAD_STDS[:, None, None] ** 2 * np.eye(d)
    gaussians = Components(np.log(BROAD_WEIGHTS), np.zeros((len(BROAD_STDS), d)), covariances)
    return Mixture(gaussians, np.tile(shares, (len(BROAD_STDS), 1)))


def _views(chosen: list[Candidate], shares: Floats, description: Description) -> tuple[View, ...]:
    """The members' components, gathered by view. A member is the mean of its folds' mixtures."""
    parts: dict[int, list[View]] = {}
    for index, ((view, member), share) in enumerate(zip(chosen, shares, strict=True)):
        for fold, (gaussians, probabilities) in enumerate(member.mixtures):
            k, log_share = len(probabilities), np.log(share / len(member.mixtures))
            part = View(
                description.normalisers_of(view),
                replace(gaussians, log_weights=gaussians.log_weights + log_share),
                probabilities,
                members=np.full(k, index),
                folds=np.full(k, EVERY_FOLD if member.name == BROAD else fold),
            )
            parts.setdefault(view, []).append(part)
    return tuple(map(joined, parts.values()))


def _held_out_rows(folds: list[Fold]) -> Ints:
    return np.concatenate([np.zeros(0, np.int64), *(fold.held_out for fold in folds)])


def _held_out(data: WeightedRows, folds: list[Fold], variables: Variables) -> HeldOut | None:
    if not folds:
        return None
    rows = _held_out_rows(folds)
    labels = np.arange(len(folds)).repeat([len(fold.held_out) for fold in folds])
    kept = np.arange(0, len(rows), 1 + len(rows) // (2 * ENOUGH_HELD_OUT))
    held_out, labels = data.rows[rows[kept]], labels[kept]
    for label, fold in enumerate(folds):  # a level of this fold alone is as a new row's unseen one
        levels = variables.levels_seen_in(data.rows[fold.training])
        held_out[labels == label] = with_levels(held_out[labels == label], levels)
    return HeldOut(held_out, data.weights[rows[kept]], labels, len(folds))
