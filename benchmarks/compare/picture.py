"""Time against worst relative error for a Gaussian sum, at several settings of each library."""

from matplotlib.figure import Figure

from ..suite.workloads.core import gaussian
from . import peers
from .timing import CORES, time_ours, time_peer

PEERS = {
    "KDEpy (256² to 2048² cells)": [peers.kdepy_grid(cells) for cells in (256, 512, 1024, 2048)],
    "FINUFFT (1e-4 to 1e-12)": [peers.nufft(eps) for eps in (1e-4, 1e-8, 1e-12)],
    "scikit-learn (rtol 1e-2, 1e-6)": [peers.sklearn_kde(rtol=rtol) for rtol in (1e-2, 1e-6)],
    "tiled NumPy": [peers.TILED_NUMPY],
}


def draw(path, shape):
    workload = gaussian()
    problem = workload.problem(shape)
    runs = [time_ours(gaussian(rtol=rtol), problem) for rtol in (1e-2, 1e-4, 1e-6, 1e-8, 1e-10)]
    checks = runs[-1][1]
    curves = {"densest (rtol 1e-2 to 1e-10)": [result for result, _ in runs]}
    for label, settings in PEERS.items():
        curves[label] = [time_peer(peer, workload, problem, checks) for peer in settings]

    figure = Figure(figsize=(7, 4.6), layout="constrained")
    axes = figure.subplots()
    for (label, results), marker in zip(curves.items(), "os^Dv", strict=True):
        seconds = [result.seconds for result in results]
        errors = [min(max(result.error, 1e-16), 1) for result in results]
        print(label, *(f"{t:.3g} s, {e:.1e};" for t, e in zip(seconds, errors, strict=True)))
        axes.loglog(seconds, errors, marker=marker, label=label)
    sizes = f"{problem.n:,} samples, {len(problem.Q):,} queries"
    axes.set_title(f"Gaussian KDE in 2-D, {shape}: {sizes}, {CORES} cores", fontsize="medium")
    axes.set_xlabel("seconds to fit and evaluate (scikit-learn and NumPy scaled up from a part)")
    axes.set_ylabel("worst relative error, tails included (capped at 1)")
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130)
    print(f"Wrote {path}")
