"""Measure a workload at two commits in turn, until the verdict is clear."""

import json
import os
import subprocess
import sys

from .builds import ROOT
from .verdicts import Measurements, Verdict, judge

PAIRS = 3  # of timings in a round
MOST_ROUNDS = 20
# A thread that spins while it waits would be charged CPU time for it.
VARIABLES = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}


class WorkerError(Exception):
    """A workload could not run."""


def measure(name, base_folder, head_folder):
    """The measurements at BASE and at HEAD."""
    results = Measurements(), Measurements()
    for number in range(MOST_ROUNDS):
        # New processes each round, since one can be slow for life from its layout in memory.
        with Worker(name, base_folder, "BASE") as base, Worker(name, head_folder, "HEAD") as head:
            sides = list(zip((base, head), results, strict=True))
            fields = ["extra_bytes", *["seconds"] * PAIRS, "second_thread"]
            for turn, field in enumerate(fields if number else [*fields, "errors"], number):
                for worker, result in reversed(sides) if turn % 2 else sides:
                    if (value := worker.ask(field)) is not None:
                        getattr(result, field).append(value)
        if Verdict.UNDECIDED not in judge(*results).values():
            break
    return results


class Worker(subprocess.Popen):
    """A process that runs worker.py with the densest in `folder`."""

    def __init__(self, name, folder, label):
        self.label = label
        super().__init__(
            [sys.executable, "-m", "benchmarks.gate.worker", name],
            cwd=ROOT,
            env=os.environ | VARIABLES | {"PYTHONPATH": str(folder)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def ask(self, field):
        try:
            self.stdin.write(f"{field}\n".encode())
            return json.loads(self.stdout.readline())
        except (BrokenPipeError, json.JSONDecodeError):
            raise WorkerError(f"it does not run at {self.label}") from None
