"""How many threads a call gets."""

import math
import os
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from densest._compiled import runtime
from densest._engine.costs import THREAD_START_NS

CORES = os.cpu_count() or 1
# The user's `n_threads`, for the length of a public call. None allows every available core.
thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)
_is_unsafe_child = False


def _note_fork() -> None:
    global _is_unsafe_child
    _is_unsafe_child = True


if not runtime.can_release_threads and hasattr(os, "register_at_fork"):
    # OpenMP can hang in a forked child, and only libgomp 9 or later can be made to start afresh.
    os.register_at_fork(after_in_child=_note_fork)


def threads_for(nanoseconds: float, limit: int | None = None) -> int:
    """The threads for work of about this length on one core; `limit` overrides `thread_limit`."""
    useful = int(nanoseconds / THREAD_START_NS)
    if useful < 2 or _is_unsafe_child:
        return 1
    # OpenMP ends the process if it cannot start a thread, so an absurd request is capped.
    return min(useful, limit or thread_limit.get() or available_threads(), 4 * CORES)


def available_threads() -> int:
    """The cores that this process may use now."""
    return int(min(runtime.max_threads(), cgroup_cores()))


@cache
def cgroup_cores(root: Path = Path("/")) -> float:
    """The tightest CPU quota of the process's control groups (v2 or v1), rounded up."""
    cores = math.inf
    for line in _text(root / "proc/self/cgroup").splitlines():
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for folder in (group, *group.parents):
            v2, v1 = root / "sys/fs/cgroup" / folder, root / "sys/fs/cgroup/cpu" / folder
            limit = _text(v2 / "cpu.max") or (
                _text(v1 / "cpu.cfs_quota_us") + _text(v1 / "cpu.cfs_period_us")
            )
            match limit.split():
                case [quota, period] if quota.isdigit():
                    cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
