"""Time, peak memory and achieved error of the workloads, and the time to import."""

from .workloads import TRACKED, WORKLOADS

# Errors below this are rounding, which any change to the order of a sum moves.
ROUNDING = 1e-12


class _Workloads:
    param_names = ("workload",)
    timeout = 300

    def setup(self, name):
        self.problem = WORKLOADS[name].problem()
        self.call = WORKLOADS[name].call(self.problem)


class Cost(_Workloads):
    params = (TRACKED,)
    rounds = 3
    repeat = (2, 5, 1.0)

    def time_call(self, name):
        self.call()

    def peakmem_call(self, name):
        self.call()


class Accuracy(_Workloads):
    params = ([name for name in TRACKED if WORKLOADS[name].exact],)
    unit = "relative error"

    def track_error(self, name):
        return max(WORKLOADS[name].error(self.problem, self.call()), ROUNDING)


def timeraw_import():
    return "import densest; densest.KDE", "import numpy"
