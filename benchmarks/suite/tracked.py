"""Time, peak memory and achieved error of the workloads, and the time to import."""

from .workloads import WORKLOADS
from .workloads.core import CLIFFS

NAMES = [name for name in WORKLOADS if name not in CLIFFS or name.startswith("gaussian-d2")]
# Errors below this are rounding, which any change to the order of a sum moves.
ROUNDING = 1e-12


class _Workloads:
    param_names = ("workload",)
    timeout = 300

    def setup(self, name):
        workload = WORKLOADS[name]
        self.problem = problem = workload.problem()
        if workload.fitted:
            answer = workload.ours(problem)
            self.run = lambda: answer(problem.Q)
        else:
            self.run = lambda: workload.ours(problem)(problem.Q)


class Cost(_Workloads):
    params = (NAMES,)
    rounds = 3
    repeat = (2, 5, 1.0)

    def time_call(self, name):
        self.run()

    def peakmem_call(self, name):
        self.run()


class Accuracy(_Workloads):
    params = ([name for name in NAMES if WORKLOADS[name].exact],)
    unit = "relative error"

    def track_error(self, name):
        workload, values = WORKLOADS[name], self.run()
        places, exact = workload.checks(self.problem, values)
        return max(workload.worst_error(values[places], exact), ROUNDING)


def timeraw_import():
    return "import densest; densest.KDE", "import numpy"
