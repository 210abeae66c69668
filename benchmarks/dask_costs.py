"""What Dask costs: two workers of one thread against one process of two threads.

    python -m benchmarks.dask_costs [--smoke] [--folder DIR]

Prints a row for each job, with both times, the client's memory and the largest difference between
the two answers. docs/dask.md quotes the largest jobs. The full size needs 16 GB of memory, writes
1.6 GB of files, and lets the workers spill as much again. Both sides read the same files.
"""

import argparse
import os
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster

import densest as ds
from densest.distributed import Sharded

FILES = 40
RUNS = 3
ROWS_PER_FILE, SMOKE_ROWS_PER_FILE = 2_500_000, 250
# Less than the 1.6 GB of all the files.
TIGHT_MEMORY = "1.2GB"
HEADER = (
    "| Job | One process (s) | Two workers (s) | Ratio | Client's memory growth (MB) "
    "| Largest difference in logpdf |\n|---|--:|--:|--:|--:|--:|"
)


def draw(seed, rows):
    """Four clusters in two columns, of about unit spread."""
    rng = np.random.default_rng(seed)
    return rng.choice([-0.9, 0.9], (rows, 2)) + 0.4 * rng.normal(size=(rows, 2))


def read(paths):
    return np.load(paths[0]) if len(paths) == 1 else np.concatenate(list(map(np.load, paths)))


def on_disk(paths, rows, chunks):
    groups = [list(group) for group in np.split(np.array(paths), chunks)]
    shape = (rows * len(groups[0]), 2)
    return da.concatenate([da.from_delayed(dask.delayed(read)(g), shape, float) for g in groups])


@contextmanager
def two_workers(memory_limit, folder):
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": folder}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=memory_limit, **options) as c,
        Client(c) as client,
    ):
        client.run(lambda: ds.KDE(1).fit([0]).pdf(0))  # imports are not part of the cost
        yield


def measured(job):
    """The job's result, its best time, and the most that this process grew by meanwhile."""
    process, done, seconds = psutil.Process(), threading.Event(), []
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.05):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        for _ in range(RUNS):
            start = time.perf_counter()
            result = job()
            seconds.append(time.perf_counter() - start)
        return result, min(seconds), max(sizes) - sizes[0]
    finally:
        done.set()
        watcher.join()


def compare(jobs, memory_limit, folder):
    """Each job is a title and two functions that should give the same log-densities."""
    with two_workers(memory_limit, folder):
        on_workers = [measured(spread) for _, _, spread in jobs]
    for (title, alone, _), (answer, seconds, growth) in zip(jobs, on_workers, strict=True):
        expected, baseline, _ = measured(alone)
        differs = answer != expected
        difference = np.abs(answer[differs] - expected[differs]).max(initial=0)
        if not difference <= 2e-6:
            raise SystemExit(f"{title}: the answers differ by {difference}.")
        print(
            f"| {title} | {baseline:.2f} | {seconds:.2f} | {seconds / baseline:.2f} "
            f"| {growth / 1e6:.0f} | {difference:.0e} |",
            flush=True,
        )


def models(n, **threads):
    h = n ** (-1 / 6)
    return [
        ds.KDE(h, **threads),
        ds.ParzenWindow(3.5 * h, **threads),
        ds.KNNDensity(32, **threads),
        ds.Histogram(200, range=(-4, 4), **threads),
    ]


def lazy_job(paths, rows):
    """Many queries from disk; one answer in a thousand is kept."""
    samples = draw(FILES, rows // 5)
    kde, threaded = models(len(samples))[0], models(len(samples), n_threads=2)[0]

    def thinned(logs):
        return logs[::1000].copy()

    def alone():
        threaded.fit(samples)
        return np.concatenate([thinned(threaded.logpdf(np.load(path))) for path in paths])

    def spread():
        logs = kde.fit(samples).logpdf(on_disk(paths, rows, len(paths)))
        return logs.map_blocks(thinned, meta=np.empty(0)).compute()

    return (
        f"KDE of {len(samples):,} samples, {len(paths) * rows:,} queries from disk",
        alone,
        spread,
    )


def sharded_jobs(paths, rows, shards, note):
    n, queries = len(paths) * rows, draw(FILES + 1, rows // 25)
    for model, threaded in zip(models(n), models(n, n_threads=2), strict=True):

        def alone(model=threaded):
            fresh = type(model)(**model.get_params())  # so that its samples are freed afterwards
            return fresh.fit(read(paths)).logpdf(queries)

        def spread(model=model):
            return Sharded(model).fit(on_disk(paths, rows, shards)).logpdf(queries)

        title = f"{type(model).__name__} of {n:,} samples in {shards} shards{note}"
        yield f"Sharded {title}, {len(queries):,} queries", alone, spread


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--smoke", action="store_true", help="tiny sizes, to check that it runs")
    parser.add_argument("--folder", help="where the temporary files go")
    arguments = parser.parse_args()
    is_smoke = arguments.smoke or os.environ.get("DENSEST_BENCH_SMOKE")
    rows = SMOKE_ROWS_PER_FILE if is_smoke else ROWS_PER_FILE
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        paths = [Path(folder, f"{index}.npy") for index in range(FILES)]
        for index, path in enumerate(paths):
            np.save(path, draw(index, rows))
        print(HEADER)
        small, large = (sharded_jobs(some, rows, 2, "") for some in (paths[:8], paths))
        compare([lazy_job(paths, rows), *small, *large], "auto", folder)
        note = f", workers of {TIGHT_MEMORY}"
        compare(list(sharded_jobs(paths, rows, FILES, note)), TIGHT_MEMORY, folder)


if __name__ == "__main__":
    main()
