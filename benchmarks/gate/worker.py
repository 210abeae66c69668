"""Measure one workload, in a process that has one commit's densest on its path.

Each line of input names a field of `Measurements`. The reply is a line of JSON: a number, or null
where that measure does not apply.
"""

import json
import subprocess
import sys
from time import process_time, thread_time

from threadpoolctl import threadpool_limits

from ..suite.workloads.memory import with_extra_memory
from .profiles import IMPORT, QUALITY, sized

SHORTEST_TIMING = 0.05  # seconds; a faster call is timed in a loop
TIMED_IMPORT = """
import time, numpy
start = time.process_time()
import densest
densest.KDE
print(time.process_time() - start)
"""


def workload_measures(workload):
    problem = workload.problem()
    call = workload.call(problem)
    values, extra_bytes = with_extra_memory(call)  # also the warm-up

    def seconds():
        start, calls = process_time(), 0
        while (elapsed := process_time() - start) < SHORTEST_TIMING:
            # Batches double, so that reading the clock adds nothing to a call of microseconds.
            for _ in range(calls + 1):
                call()
            calls += calls + 1
        return elapsed / calls

    def second_thread():
        with threadpool_limits(2, user_api="openmp"):
            process, own = process_time(), thread_time()
            seconds()
            return 1 - (thread_time() - own) / (process_time() - process)

    return {
        "seconds": seconds,
        "extra_bytes": lambda: extra_bytes,
        "errors": lambda: workload.error(problem, values),
        "second_thread": second_thread,
    }


def measures_of(name):
    if name == IMPORT:
        command = [sys.executable, "-c", TIMED_IMPORT]
        return {"seconds": lambda: float(subprocess.check_output(command))}
    if name in QUALITY:
        return {"errors": QUALITY[name]}
    return workload_measures(sized(name))


def main(name):
    measures = measures_of(name)
    for line in sys.stdin:
        measure = measures.get(line.strip())
        print(json.dumps(measure() if measure else None), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
