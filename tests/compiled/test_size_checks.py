"""Every compiled entry point refuses sizes and indices that do not fit, with a ValueError.

Each entry point has one valid call below. The tests spoil it in one place at a time: every array,
also within a record, is made longer and shorter on each axis and is replaced by None.
"""

import ast
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from densest import _compiled
from densest._compiled import (
    balls,
    binning,
    convolution,
    em,
    gather,
    gaussians,
    images,
    moments,
    nearest,
    packing,
    pair_lags,
    product_sum,
    radius_counts,
    ranges,
    ranks,
    records,
    row_hashes,
    seeding,
    sorting,
    spread,
    table_mixture,
    tables,
    tree,
    tree_sum,
    variable_width,
    votes,
    wavelet,
    windows,
)
from densest._compiled.constants import (
    BLOCK,
    MAX_MOMENTS,
    MAX_POWER,
    PADDING,
    SPLINE_ORDER,
    CovarianceConstraint,
    ExpansionKind,
    Form,
    Metric,
    Precision,
)

N, M, D, K, CLASSES = 40, 6, 2, 3, 4
WITHOUT_ARGUMENTS = {"tree.Tree.box", "tree.Tree.leaves", "tree.Tree.coordinates"}


@dataclass
class Call:
    """A valid call. A path such as "blocks.order" names an argument, or a field of one."""

    function: Callable
    arguments: dict
    optional: str = ""  # the paths that may be None
    free: str = ""  # the axes that may have another size, as "path:axis"
    # Each is a set of replacements, by path, that must be refused.
    bad: list[dict] = field(default_factory=list)

    def run(self, replacements):
        arguments = dict(self.arguments)
        for path, value in replacements.items():
            name, _, member = path.partition(".")
            arguments[name] = arguments[name]._replace(**{member: value}) if member else value
        return self.function(**arguments)

    def refuses(self, replacements):
        try:
            self.run(replacements)
        except ValueError as error:  # these words tell our checks from NumPy's own errors
            return "must" in str(error) or "required" in str(error)
        return False

    def values(self):
        for name, value in self.arguments.items():
            yield name, value
            for member in getattr(value, "_fields", ()):
                yield f"{name}.{member}", getattr(value, member)

    def spoiled(self):
        """Every set of replacements that must be refused."""
        yield from self.bad
        for path, value in self.values():
            if path.endswith("n_threads"):
                yield {path: 0}
            if not isinstance(value, int | float | None) and path not in self.optional.split():
                yield {path: None}
            for axis in range(value.ndim if isinstance(value, np.ndarray) else 0):
                if f"{path}:{axis}" not in self.free.split():
                    if axis or path not in ("whitening", "geometry.to_cells"):  # a row: a diagonal
                        yield {path: np.delete(value, -1, axis).copy()}
                    yield {path: np.append(value, value.take([-1], axis), axis).copy()}


def each(path, *values):
    return [{path: value} for value in values]


def uniform(*shape):
    return np.random.default_rng(shape).random(shape)


def ints(*values):
    return np.array(values, np.int64)


def with_first(array, value):
    changed = array.copy()
    changed.flat[0] = value
    return changed


SAMPLES, QUERIES = uniform(N, D), uniform(M, D)
TREE = tree.Tree(SAMPLES, 8, 1)
BY_POSITION, BY_NODE = np.ones(N + PADDING), TREE.reduce(None)
BLOCKS = records.QueryBlocks(np.arange(M), ints(0, 2, M), np.arange(M), block_size=4, n_threads=1)
OPTIONAL_BLOCKS = "blocks.order blocks.cuts blocks.leave_out"
BAD_BLOCKS = [
    *each("blocks.order", with_first(BLOCKS.order, -1), with_first(BLOCKS.order, M)),
    *each("blocks.leave_out", with_first(BLOCKS.leave_out, -2), with_first(BLOCKS.leave_out, N)),
    *each("blocks.cuts", ints(), ints(1, 2, M), ints(0, M), ints(0, 4, 2, M), ints(0, 4, M + 1)),
    *each("blocks.block_size", 0, BLOCK + 1),
]
PACKED, SCREEN, OTHER_SCREEN = (
    packing.PackedSamples(each_tree, precision, np.ones(D), None, 1)
    for each_tree, precision in [
        (TREE, Precision.DOUBLES),
        (TREE, Precision.FLOATS),
        (tree.Tree(QUERIES, 8, 1), Precision.FLOATS),
    ]
)
METRIC = records.SearchMetric(
    Metric.EUCLIDEAN, np.ones(D), np.ones(D), True, 1.0, BY_POSITION, BY_NODE, SCREEN, SAMPLES
)
OPTIONAL_SEARCH = f"{OPTIONAL_BLOCKS} metric.weights metric.screen"
INTERVALS = records.Intervals(low=np.zeros(D), high=np.ones(D), period=np.zeros(D))


def common_calls():
    columns = {"table": SAMPLES, "origins": np.zeros(D)}
    line = {"values": np.sort(uniform(N)), "weights": np.ones(N), "width": 0.1}
    return {
        "moments.moments": Call(
            moments.moments,
            {"table": SAMPLES, "weights": np.ones(N), "n_threads": 1},
            optional="weights",
            free="table:1",
            bad=[{"table": np.ones((0, D)), "weights": None}, {"table": np.ones((N, 0))}],
        ),
        "moments.whitening": Call(
            moments.whitening, {"covariance": np.eye(D), "min_variance_fraction": 0.0}
        ),
        "moments.root": Call(moments.root, {"covariance": np.eye(D), "min_variance_fraction": 0.0}),
        "moments.inverse": Call(moments.inverse, {"triangle": np.eye(D)}),
        "moments.amplification": Call(moments.amplification, {"whitening": np.eye(D)}),
        "tables.scan": Call(
            tables.scan,
            {"table": SAMPLES, "copy": np.empty((N, D)), "n_threads": 1},
            optional="copy",
            bad=[{"table": np.ones((N, 0)), "copy": None}],
        ),
        "sorting.sorted_column": Call(
            sorting.sorted_column,
            {"table": SAMPLES, "column": 0, "depth": 2, "n_threads": 1},
            free="table:0 table:1",
            bad=[*each("column", -1, D), *each("depth", 0, 9)],
        ),
        "tables.count_short_steps": Call(
            tables.count_short_steps,
            {"table": SAMPLES, "stride": 2},
            free="table:0 table:1",
            bad=each("stride", 0),
        ),
        "tables.all_finite": Call(tables.all_finite, {"table": SAMPLES}, free="table:0 table:1"),
        "row_hashes.row_hashes": Call(
            row_hashes.row_hashes,
            {**columns, "cells": np.ones(D), "salts": np.arange(D)},
            free="table:0",
        ),
        "row_hashes.clipped_means": Call(
            row_hashes.clipped_means, {**columns, "units": np.ones(D)}, free="table:0"
        ),
        "pair_lags.lag_weights": Call(
            pair_lags.lag_weights, line, bad=each("values", uniform(N), np.full(N, np.nan))
        ),
        "pair_lags.hermite_sum": Call(
            pair_lags.hermite_sum, {"lags": np.ones(256), "std": 3.0, "order": 4}
        ),
        "pair_lags.bins_from_bound": Call(
            pair_lags.bins_from_bound, {**line, "bound": 0.0}, bad=each("width", 0.0, -1.0)
        ),
    }


def tree_calls():
    whitened = {"centre": np.zeros(D), "whitening": np.eye(D)}
    monomials = ints(*([1, feature, 0, 0] for feature in range(D + 2)))
    model = {
        "tree": TREE,
        "samples": SAMPLES,
        **whitened,
        "expansion": records.KernelExpansion(
            Form.QUADRATIC, 1, False, np.ones(3), ExpansionKind.PRODUCT_MOMENTS, D + 2, monomials
        ),
        "by_position": records.SampleTerms(BY_POSITION, 0 * BY_POSITION, BY_POSITION),
        "by_node": records.NodeTerms(BY_NODE, np.log2(BY_NODE), BY_NODE**0, BY_NODE**0),
        "limits": records.SumLimits(1e-6, 9, 256.0, 0.0, 0.0, 0.0, 0.0, 0, 2.0),
        "n_threads": 1,
    }
    line = SAMPLES[:, :1].copy()
    one_column = {
        "tree": tree.Tree(line, N, 1),
        "samples": line,
        "centre": np.zeros(1),
        "whitening": np.eye(1),
        "by_node": records.NodeTerms(*np.ones((4, 1))),
    }
    return {
        "tree.Tree": Call(
            tree.Tree,
            {"points": SAMPLES, "leaf_size": 8, "n_threads": 1, "multipliers": np.ones(D)}
            | whitened,
            optional="multipliers whitening",
            free="points:0",
            bad=[{"leaf_size": 0}, {"points": np.ones((0, D))}],
        ),
        "tree.Tree.cuts": Call(TREE.cuts, {"longest": 4}, bad=each("longest", 0)),
        "tree.Tree.reduce": Call(
            TREE.reduce,
            {"values": np.ones(N)},
            optional="values",
            free="values:0",
            bad=each("values", np.ones(N - 1)),
        ),
        "tree_sum.TreeSum": Call(
            tree_sum.TreeSum,
            model,
            optional="expansion.polynomial by_position.amplitudes by_position.neg_log2_weights "
            "by_position.inverse_sq_scales",
            free="expansion.polynomial:0",
            bad=[
                *each("expansion.form", -1, len(Form)),
                *each("expansion.kind", -1, len(ExpansionKind)),
                *each("expansion.kind", ExpansionKind.POWER_MOMENTS, ExpansionKind.END_SUMS),
                *each("expansion.power", -1, MAX_POWER + 1),
                *each("expansion.n_moments", 0, D + 1, MAX_MOMENTS + 1),
                *each("expansion.monomials", monomials + 1, monomials - 1),
                {"expansion.cumulative": True},
                {"expansion.form": Form.RADIAL, "expansion.polynomial": None},
                {**one_column, "expansion.kind": ExpansionKind.POWER_MOMENTS},
                {**one_column, "expansion.kind": ExpansionKind.END_SUMS},
            ],
        ),
        "tree_sum.TreeSum.evaluate": Call(
            tree_sum.TreeSum(**model).evaluate,
            {
                "queries": QUERIES,
                "blocks": BLOCKS,
                "out": np.empty(M),
                "log_floors": np.zeros(M),
                "mean_shift": np.empty((M, D)),
                "packed": PACKED,
                "screen": SCREEN,
            },
            optional=f"{OPTIONAL_BLOCKS} log_floors mean_shift packed",
            bad=[*BAD_BLOCKS, {"packed": SCREEN}, *each("screen", PACKED, OTHER_SCREEN)],
        ),
        "packing.PackedSamples": Call(
            packing.PackedSamples,
            {
                "tree": TREE,
                "precision": Precision.INTEGERS,
                "multipliers": np.ones(D),
                "offsets": BY_POSITION,
                "n_threads": 1,
            },
            optional="offsets",
            bad=each("precision", -1, len(Precision)),
        ),
    }


def grid_calls():
    shape, cells = (9, 16), 9 * 16
    high = np.subtract(shape, float(SPLINE_ORDER))
    geometry = records.GridGeometry(
        shape, np.eye(D), np.zeros(D), np.zeros(D), np.zeros(D), high, np.eye(SPLINE_ORDER)
    )
    bad_shapes = [(), (9,), (7, 16), (9, 16, 8, 8), (1 << 16, 1 << 16)]
    bad_geometry = [
        *each("geometry.shape", *bad_shapes),
        {"geometry.low": -np.ones(D)},
        {"geometry.high": high + 1},
    ]
    grids = {"values": np.ones(cells), "upper_values": np.ones(cells)}
    convolved = {
        "geometry": geometry,
        **grids,
        "is_certified": np.ones(cells, np.uint8),
        "bound": records.GridErrorBound(1e-6, 0.1, 0.0, 0.0),
    }
    runs = records.SampleRuns(ints(0), ints(N), ints(0), ints([-4, -4]), ints([9, 16]))
    return {
        "ranges.whitened_box": Call(
            ranges.whitened_box,
            {"points": SAMPLES, "centre": np.zeros(D), "whitening": np.eye(D), "n_threads": 1},
            free="points:0",
            bad=[
                {"points": np.ones((0, D))},
                {"points": np.ones((N, 4)), "centre": np.zeros(4), "whitening": np.eye(4)},
            ],
        ),
        "spread.spread": Call(
            spread.spread,
            {
                "geometry": geometry,
                "samples": SAMPLES,
                "weights": np.ones(N),
                "grids": np.zeros((2, cells)),
                "n_threads": 1,
            },
            optional="weights",
            free="grids:0",
            bad=[*bad_geometry, {"grids": np.zeros((0, cells))}],
        ),
        "spread.is_in_cells": Call(
            spread.is_in_cells,
            {
                "geometry": geometry,
                "samples": SAMPLES,
                "is_chosen": np.ones(cells, np.uint8),
                "n_threads": 1,
            },
            free="samples:0",
            bad=bad_geometry,
        ),
        "convolution.convolve": Call(
            convolution.convolve,
            {
                "grids": np.zeros((2, cells)),
                "shape": shape,
                "n_copies": 1,
                "taps": np.ones((2, 3)),
                "n_threads": 1,
            },
            free="grids:0 taps:1",
            bad=[
                *each("shape", *bad_shapes, (16, 9)),
                *each("n_copies", 0, 3),
                {"grids": np.zeros((1, cells))},
                {"taps": np.ones((2, 0))},
            ],
        ),
        "gather.certify_nodes": Call(
            gather.certify_nodes, {**grids, "factor": 1.0, "absolute_error": 0.0, "n_threads": 1}
        ),
        "gather.Interpolator": Call(gather.Interpolator, convolved, bad=bad_geometry),
        "gather.Interpolator.evaluate": Call(
            gather.Interpolator(**convolved).evaluate,
            {
                "queries": QUERIES,
                "out": np.empty(M),
                "log": True,
                "log_unit": 0.0,
                "log_scale": 0.0,
                "own_terms": np.zeros(M),
                "log_floors": np.zeros(M),
                "n_threads": 1,
                "errors": np.zeros(M),
            },
            optional="own_terms log_floors errors",
        ),
        "variable_width.spread_variable_width": Call(
            variable_width.spread_variable_width,
            {
                "coordinates": uniform(D, N),
                "stds": np.ones(N),
                "weights": np.ones(N),
                "runs": runs,
                "reach": 3.0,
                "grids": np.zeros(cells),
                "n_threads": 1,
            },
            free="coordinates:1 grids:0",
            bad=[
                *each("coordinates", uniform(D, N - 1), uniform(D, N) + 9, np.full((D, N), np.nan)),
                *each("reach", -1.0, 6.0),
                *each("runs.shapes", ints([16, 9]), ints([-9, -16])),
                {"grids": np.zeros(cells - 1)},
                {"runs.starts": ints(-1)},
                {"runs.stops": ints(N + 1)},
                {"runs.offsets": ints(1)},
                {"runs.corners": ints([0, 0])},
                {  # on the grid, but wider than the buffer of taps
                    "reach": 150.0,
                    "runs.corners": ints([-160, -160]),
                    "runs.shapes": ints([320, 320]),
                    "grids": np.zeros(320 * 320),
                },
            ],
        ),
    }


def boundary_calls():
    finder = {
        "intervals": INTERVALS,
        "columns": ints(0),
        "box": np.array([np.zeros(D), np.ones(D)]),
        "inverse_stds": np.ones(D),
        "cutoff": records.ImageCutoff(0.0, 1.0, 0.0, 0.0, 1.0),
    }
    product = {
        "samples": SAMPLES,
        "log2_weights": np.zeros(N),
        "inverse_sq_scales": np.ones(N),
        "whitening": np.eye(D),
        "intervals": INTERVALS,
        "cycles": ints(1, 1),
    }
    rows = np.arange(M)
    return {
        "images.ImageFinder": Call(
            images.ImageFinder,
            finder,
            free="columns:0",
            bad=each("columns", ints(), ints(-1), ints(D), ints(0, 1, 1)),
        ),
        "images.ImageFinder.find": Call(
            images.ImageFinder(**finder).find,
            {
                "queries": QUERIES,
                "values": np.ones(M),
                "is_log": False,
                "log_scale": 0.0,
                "start": 0,
                "capacity": 5,
                "limit": 100,
            },
            bad=[*each("start", -1, M + 1), {"capacity": 0}, {"limit": 0}],
        ),
        "images.add_terms": Call(
            images.add_terms,
            {"totals": np.zeros(M), "query_rows": rows, "terms": np.ones(M), "is_log": True},
            free="totals:0",
            bad=each("query_rows", rows - 1, rows + 1),
        ),
        "images.fold": Call(
            images.fold,
            {"points": 3 * QUERIES, "intervals": INTERVALS, "signs": np.ones((M, D), np.int8)},
            optional="signs",
        ),
        "product_sum.ProductSum": Call(product_sum.ProductSum, product),
        "product_sum.ProductSum.log_sums": Call(
            product_sum.ProductSum(**product).log_sums,
            {
                "queries": QUERIES,
                "leave_out": rows,
                "mean_differences": np.empty((M, D)),
                "task_size": 4,
                "n_threads": 1,
            },
            optional="leave_out mean_differences",
            bad=[*each("leave_out", rows - 2, rows + N), {"task_size": 0}],
        ),
    }


def search_call(function, bad=(), **arguments):
    return Call(
        function,
        {"tree": TREE, "metric": METRIC, "queries": QUERIES, "blocks": BLOCKS, **arguments},
        optional=OPTIONAL_SEARCH,
        bad=[*BAD_BLOCKS, *each("metric.kind", -1, len(Metric)), *bad],
    )


def neighbour_calls():
    bad_k = [*each("k", 0, N), {"k": N + 1, "blocks.leave_out": None}]
    labels = np.arange(N) % CLASSES
    voters = {"tree": TREE, "labels": labels, "n_classes": CLASSES, "by_distance": True}
    voters["sample_weights"] = BY_POSITION
    ranked = {"first": np.arange(N), "second": np.arange(N), "n_threads": 1}
    line = np.sort(uniform(N))
    midpoints = ranks.Ranks((line[:-K] + line[K:]) / 2)
    return {
        "balls.untied_radii": search_call(balls.untied_radii, bad_k, k=K),
        "balls.find_balls": search_call(balls.find_balls, bad_k, k=K),
        "balls.tally_balls": search_call(balls.tally_balls, radii=np.ones(M)),
        "balls.find_spacing": search_call(balls.find_spacing),
        "nearest.nearest": search_call(
            nearest.nearest,
            [{"distances": np.empty((M, k)), "indices": np.empty((M, k), int)} for k in (0, N)],
            distances=np.empty((M, K)),
            indices=np.empty((M, K), np.int64),
        ),
        "votes.Voters": Call(
            votes.Voters,
            voters,
            optional="sample_weights",
            bad=[*each("n_classes", 0, CLASSES - 1), {"labels": labels - 1}],
        ),
        "votes.Voters.vote": Call(
            votes.Voters(**voters).vote,
            {
                "metric": METRIC,
                "queries": QUERIES,
                "blocks": BLOCKS,
                "k": K,
                "tie": 0.0,
                "winners": np.empty(M, np.int64),
                "posterior": np.empty((M, CLASSES)),
            },
            optional=f"{OPTIONAL_SEARCH} posterior",
            bad=[*BAD_BLOCKS, *bad_k],
        ),
        "votes.Voters.fractions": Call(
            votes.Voters(**voters).fractions,
            {
                "metric": METRIC,
                "queries": QUERIES,
                "blocks": BLOCKS,
                "ks": ints(1, K),
                "wanted": labels[:M],
                "out": np.empty((M, 2)),
            },
            optional=OPTIONAL_SEARCH,
            bad=[*BAD_BLOCKS, *each("ks", ints(), ints(0, K), ints(K, 1), ints(1, N))],
        ),
        "wavelet.WaveletMatrix": Call(
            wavelet.WaveletMatrix,
            ranked,
            bad=[*each("first", np.full(N, 1), np.arange(N) + 1), {"second": np.arange(N) - 1}],
        ),
        "wavelet.WaveletMatrix.count": Call(
            wavelet.WaveletMatrix(**ranked).count,
            {"first_ranges": ints([0, N]), "second_ranges": ints([1, 5]), "n_threads": 1},
        ),
        "ranks.Ranks.ranks": Call(
            midpoints.ranks,
            {"queries": QUERIES, "column": 0, "limits": np.zeros(2), "n_threads": 1},
            free="queries:0 queries:1 limits:0",
            bad=each("column", -1, D),
        ),
        "windows.sample_keys": Call(windows.sample_keys, {"tree": TREE, "n_threads": 1}),
        "radius_counts.count_within": Call(
            radius_counts.count_within,
            {"values": line, "queries": uniform(M), "radii": np.ones(M), "n_threads": 1},
            free="values:0",
            bad=[{"values": line[:0]}],
        ),
        "ranks.Ranks": Call(ranks.Ranks, {"values": line}, free="values:0"),
        "ranks.Ranks.count": Call(
            midpoints.count,
            {"queries": uniform(M, 1), "half_width": 0.1, "n_threads": 1},
            free="queries:0",
        ),
        "ranks.Ranks.radii": Call(
            midpoints.radii,
            {"queries": uniform(M, 1), "samples": line, "k": K, "n_threads": 1},
            free="queries:0",
            bad=[*each("k", K - 1, K + 1), {"k": 0, "samples": line[K:]}],
        ),
        "windows.window_sums": Call(
            windows.window_sums,
            {
                "tree": TREE,
                "half_widths": np.ones(D),
                "weights": BY_POSITION,
                "node_weights": BY_NODE,
                "keys": windows.sample_keys(TREE, 1),
                "queries": QUERIES,
                "blocks": BLOCKS,
                "out": np.empty(M),
            },
            optional=f"{OPTIONAL_BLOCKS} weights keys",
            bad=BAD_BLOCKS,
        ),
    }


def histogram_calls():
    edges = [np.linspace(0, 1, 4)] * D
    dense, sparse = binning.BinEdges(edges, True), binning.BinEdges(edges, False)
    cells = np.array([[0, 1], [2, 2]], np.int32)
    return {
        "binning.BinEdges": Call(
            binning.BinEdges,
            {"edges": edges, "dense": True},
            bad=each("edges", [], [None], [np.ones(1)], edges * 20),
        ),
        "binning.count_dense": Call(
            binning.count_dense,
            {"edges": dense, "points": SAMPLES, "weights": np.ones(N), "n_threads": 1},
            optional="weights",
            bad=each("edges", sparse),
        ),
        "binning.list_cells": Call(
            binning.list_cells,
            {"edges": sparse, "points": SAMPLES},
            free="points:0",
            bad=each("edges", dense),
        ),
        "binning.CellFinder": Call(
            binning.CellFinder,
            {"edges": sparse, "cells": cells},
            free="cells:0",
            bad=[{"edges": dense}, *each("cells", cells - 1, cells + 1)],
        ),
        "binning.CellFinder.look_up": Call(
            binning.CellFinder(sparse, cells).look_up,
            {"points": SAMPLES, "table": np.ones(len(cells) + 1), "n_threads": 1},
            free="points:0",
        ),
    }


def mixture_calls():
    components = np.hstack([np.full((K, 1), 1 / K), SAMPLES[:K], np.ones((K, D))])
    return {
        "em.run_em": Call(
            em.run_em,
            {
                "points": SAMPLES,
                "weights": np.ones(N),
                "states": np.array([components, components]),
                "least_stds": np.full(D, 0.01),
                "constraint": CovarianceConstraint.FREE,
                "max_steps": 2,
                "tolerance": 0.0,
                "n_threads": 1,
            },
            optional="weights",
            free="states:0 states:1",
            bad=[
                *each("states", np.ones((0, K, 1 + 2 * D)), np.ones((1, 0, 1 + 2 * D))),
                *each("constraint", -1, len(CovarianceConstraint)),
                {"max_steps": -1},
                {"points": np.ones((0, D)), "weights": None},
            ],
        ),
        "gaussians.evaluate": Call(
            gaussians.evaluate,
            {
                "factorised": components,
                "queries": QUERIES,
                "n_threads": 1,
                "responsibilities": np.empty((M, K)),
                "labels": np.empty(M, np.int64),
                "gradient": np.empty((M, D)),
            },
            optional="responsibilities labels gradient",
            bad=[{"factorised": components[:0], "responsibilities": None}],
        ),
        "seeding.kmeans_plus_plus": Call(
            seeding.kmeans_plus_plus,
            {
                "columns": uniform(D, N),
                "weights": np.ones(N),
                "draws": uniform(2, K, 2),
                "n_threads": 1,
            },
            free="columns:0 draws:0 draws:1 draws:2",
            bad=[{"draws": uniform(2, K, 0)}, {"columns": uniform(D, 0), "weights": np.ones(0)}],
        ),
    }


def table_calls():
    slots = np.array([1, 0.5, 0.5])
    component = np.concatenate([[1 / K], np.zeros(D), np.eye(D).ravel(), slots])
    codes, normals = np.ones((N, 1), np.int64), np.full((M, K), 1 / K)
    return {
        "em.run_em on a table": Call(
            em.run_em,
            {
                "points": with_first(SAMPLES, np.nan),
                "weights": np.ones(N),
                "states": np.tile(component, (1, K, 1)),
                "least_stds": np.full(D, 0.01),
                "constraint": CovarianceConstraint.FREE,
                "max_steps": 2,
                "tolerance": 0.0,
                "n_threads": 1,
                "table": records.EMTable(codes, ints(3), slots, 0.5, 1.0, 1.0, 1.0),
            },
            optional="weights",
            free="states:0 states:1",
            bad=[
                *each("table.codes", with_first(codes, -1), with_first(codes, 3)),
                *each("table.slot_stops", ints(0), ints(4)),
                {"constraint": CovarianceConstraint.TIED},
                {"tolerance": 1e-3},
            ],
        ),
        "table_mixture.evaluate": Call(
            table_mixture.evaluate,
            {
                "factorised": np.tile(component, (K, 1)),
                "precisions": np.tile(np.eye(D), (K, 1, 1)),
                "values": QUERIES * [np.nan, 1],
                "codes": codes[:M],
                "n_threads": 1,
                "responsibilities": np.empty((M, K)),
                "column": 0,
                "means": np.empty((M, K)),
                "stds": np.empty((M, K)),
            },
            optional="responsibilities",
            free="factorised:1 codes:1",
            bad=[
                *each("codes", with_first(codes[:M], -1), with_first(codes[:M], 3)),
                *each("column", -2, D),
                {"factorised": np.ones((K, 1 + D + D * D))},
            ],
        ),
        "table_mixture.normal_tails": Call(
            table_mixture.normal_tails,
            {
                "weights": normals,
                "means": normals,
                "stds": normals,
                "rows": np.arange(N) % M,
                "points": uniform(N),
                "signs": np.ones(N),
                "least_weight": 0.0,
                "n_threads": 1,
            },
            bad=each("rows", np.full(N, -1), np.full(N, M)),
        ),
    }


CALLS = (
    common_calls()
    | tree_calls()
    | grid_calls()
    | boundary_calls()
    | neighbour_calls()
    | histogram_calls()
    | mixture_calls()
    | table_calls()
)


def compiled_entry_points():
    build = import_module(f"densest._compiled.{_compiled.instruction_set}")
    for _, name, _ in pkgutil.iter_modules(build.__path__):
        for member, value in vars(getattr(_compiled, name)).items():
            if callable(value) and member[0] != "_" and not hasattr(records, member):
                yield f"{name}.{member}"
                if inspect.isclass(value):
                    methods = (m for m in dir(value) if m[0] != "_" and callable(getattr(value, m)))
                    yield from (f"{name}.{member}.{method}" for method in methods)


def stub_entry_points():
    for path in Path(_compiled.__file__).parent.glob("*.pyi"):
        if path.stem in ("constants", "runtime"):  # these take no arguments
            continue
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                yield f"{path.stem}.{node.name}"
            if isinstance(node, ast.ClassDef):
                methods = (m.name for m in node.body if m.name[0] != "_" and not m.decorator_list)
                yield from (f"{path.stem}.{node.name}.{method}" for method in methods)


def test_every_entry_point_has_a_call_here_and_a_stub():
    assert set(compiled_entry_points()) == {name.split()[0] for name in CALLS} | WITHOUT_ARGUMENTS
    assert set(compiled_entry_points()) == set(stub_entry_points())


@pytest.mark.parametrize("name", CALLS)
def test_the_valid_call_is_accepted_with_and_without_its_optional_arrays(name):
    call = CALLS[name]
    call.run({})
    for path in call.optional.split():
        call.run({path: None})


@pytest.mark.parametrize("name", CALLS)
def test_every_mismatch_is_refused(name):
    call = CALLS[name]
    spoiled = list(call.spoiled())
    assert spoiled
    assert [replacements for replacements in spoiled if not call.refuses(replacements)] == []


def test_the_message_names_the_array_and_both_sizes():
    with pytest.raises(ValueError, match=f"^posterior has size 2 on axis 1, but .* {CLASSES}"):
        CALLS["votes.Voters.vote"].run({"posterior": np.zeros((M, 2))})
