"""The whole fit of a mixed table: describe its columns, fit the members, and blend them."""

from typing import NamedTuple

import numpy as np

from densest._fits.table.blend import Blend
from densest._fits.table.fit import HeldOut, TableFit
from densest._fits.table.view import EVERY_FOLD, View, normalised, table_sum
from densest._selection.table.members import Member, MemberSearch, Mixture, slot_shares
from densest._selection.table.normalisers import VIEWS, FittedNormaliser
from densest._selection.table.rows import ENOUGH_HELD_OUT, WeightedRows, folds_and_size
from densest._selection.table.variables import describe_category, describe_ordered, empty_category
from densest._selection.table.weights import stack
from densest._stats.components import Components
from densest._stats.domain import Domain
from densest._stats.folds import Fold
from densest._stats.normalisers import Normaliser
from densest._stats.variables import Variable, Variables
from densest._types import Floats, Generator
from densest._validation.encoding import CategoryEncoding, TableEncoding

MOST_ROWS = 1 << 17  # a longer table is subsampled
# The broad member, which gives any row a fair density: independent normals in the asinh view. The
# wider ones are so light that they are seldom drawn.
BROAD_STDS, BROAD_WEIGHTS = np.array([1.5, 3, 9]), np.array([0.9899, 0.01, 0.0001])
BROAD_VIEW = VIEWS.index("asinh")


class Description(NamedTuple):
    """All that is inferred from each column alone. A classifier's classes share one."""

    encoding: TableEncoding
    variables: Variables
    normalisers: list[list[FittedNormaliser]]  # for each ordered column, and each view


class Candidate(NamedTuple):
    view: int
    member: Member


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
    data, variables = data.at_most(MOST_ROWS), description.variables
    has_ordered = any(each.lattice.step < np.inf for each in variables.ordered.values())
    folds, size = folds_and_size(data, has_ordered)
    weights = data.weights * (size / data.weights.sum())
    split = variables.split(data.rows, generator)
    held = np.concatenate([np.zeros(0, np.int64), *(fold.held_out for fold in folds)])

    broad = _broad_mixture(len(variables.ordered), slot_shares(split.codes, weights, variables))
    views = [
        tuple(each[view].normaliser for each in description.normalisers)
        for view in range(len(VIEWS))
    ]
    candidates, scores = [], []
    for view in sorted(range(len(VIEWS)), key=lambda view: view != BROAD_VIEW)[
        : None if has_ordered else 1
    ]:
        images, log_jacobians = normalised(split.values, views[view])
        members = []
        if view == BROAD_VIEW:
            logs = table_sum(*broad).log_density(images[held], split.codes[held])
            members.append(Member("broad", [broad], logs))
        if folds and not variables.is_empty.all():
            members += MemberSearch(
                images, split.codes, weights, variables, folds, generator
            ).members()
        optimism = sum(each[view].optimism for each in description.normalisers)
        candidates += [Candidate(view, member) for member in members]
        scores += [member.held_out + log_jacobians[held] - optimism for member in members]

    shares = np.ones(1)
    if len(candidates) > 1:
        sizes = [
            sum(len(each.probabilities) for each in member.mixtures) for _, member in candidates
        ]
        shares = stack(np.array(scores), weights[held], np.array(sizes), min(1 / size, 0.5))
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    chosen = [candidates[place] for place in order]
    names = tuple(member.name + f", {VIEWS[view]}" * has_ordered for view, member in chosen)
    blend = Blend(variables, _views(chosen, shares[order], views))
    encoding = description.encoding
    return TableFit(
        encoding.columns, encoding, blend, names, _held_out(data, folds), n_effective=size
    )


def _broad_mixture(d: int, shares: Floats) -> Mixture:
    covariances = BROAD_STDS[:, None, None] ** 2 * np.eye(d)
    gaussians = Components(np.log(BROAD_WEIGHTS), np.zeros((len(BROAD_STDS), d)), covariances)
    return Mixture(gaussians, np.tile(shares, (len(BROAD_STDS), 1)))


def _views(
    chosen: list[Candidate], shares: Floats, normalisers: list[tuple[Normaliser, ...]]
) -> tuple[View, ...]:
    """The members' components, gathered by view. A member is the mean of its folds' mixtures."""
    parts: dict[int, list[tuple[np.ndarray, ...]]] = {}
    for index, ((view, member), share) in enumerate(zip(chosen, shares, strict=True)):
        for fold, (gaussians, probabilities) in enumerate(member.mixtures):
            log_weights = gaussians.log_weights + np.log(share / len(member.mixtures))
            labels = np.full(
                (2, len(log_weights)), [[index], [EVERY_FOLD if member.name == "broad" else fold]]
            )
            arrays = log_weights, gaussians.means, gaussians.covariances, probabilities, *labels
            parts.setdefault(view, []).append(arrays)
    joined = {view: [*map(np.concatenate, zip(*own, strict=True))] for view, own in parts.items()}
    return tuple(
        View(normalisers[view], Components(*own[:3]), *own[3:]) for view, own in joined.items()
    )


def _held_out(data: WeightedRows, folds: list[Fold]) -> HeldOut | None:
    if not folds:
        return None
    rows = np.concatenate([fold.held_out for fold in folds])
    labels = np.arange(len(folds)).repeat([len(fold.held_out) for fold in folds])
    kept = np.arange(0, len(rows), 1 + len(rows) // (2 * ENOUGH_HELD_OUT))
    return HeldOut(data.rows[rows[kept]], data.weights[rows[kept]], labels[kept], len(folds))
