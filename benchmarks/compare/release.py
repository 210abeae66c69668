"""Times a workload under release 0.1.0, which is built beside the working tree."""

import json
import os
import subprocess
import sys
from functools import cache

from ..gate.builds import ROOT, installed
from ..suite.workloads import WORKLOADS
from ..suite.workloads.workload import is_smoke_run
from .timing import Result, time_ours

RELEASE = "487dc10"


@cache
def time_release(name, shape):
    variables = {} if is_smoke_run() else {"PYTHONPATH": str(installed(RELEASE))}
    command = [sys.executable, "-m", __name__, name, shape]
    output = subprocess.check_output(command, cwd=ROOT, env=os.environ | variables)
    return Result(f"0.1.0, {name}", *json.loads(output))


if __name__ == "__main__":
    workload = WORKLOADS[sys.argv[1]]
    result, _ = time_ours(workload, workload.problem(sys.argv[2]))
    print(json.dumps([result.seconds, result.error]))
