"""The compiled loops, whose sources are in `densest_c/`.

`from densest._compiled import tree` gives the build of `tree` for the instruction set in use.
"""

import os
from collections.abc import Callable
from contextvars import ContextVar
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

from densest._compiled import runtime as runtime

# Long loops call this about 25 times a second with the fraction of their work that is done.
progress_listener: ContextVar[Callable[[float], None] | None] = ContextVar(
    "progress_listener", default=None
)
# For benchmarks: each parallel region adds its length in seconds to this list.
parallel_times: ContextVar[list[float] | None] = ContextVar("parallel_times", default=None)


def usable_instruction_sets() -> list[str]:
    """The builds that are installed and that this CPU can run, slowest first."""
    return [name for name in runtime.instruction_sets() if find_spec(f"{__name__}.{name}")]


def _choose_instruction_set() -> str:
    usable = usable_instruction_sets()
    chosen = os.environ.get("DENSEST_SIMD") or usable[-1]
    if chosen not in usable:
        raise ImportError(
            f"DENSEST_SIMD={chosen} cannot run here: this CPU and this build of densest support "
            f"{', '.join(usable)}. Choose one of those, or unset the variable."
        )
    return chosen


instruction_set = _choose_instruction_set()

if runtime.openmp == "libomp":
    # Other wheels bundle their own copy, and by default the second to start ends the process.
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "True")

if runtime.can_release_threads and hasattr(os, "register_at_fork"):
    # A forked child would wait for ever for the workers that libgomp had in the parent.
    os.register_at_fork(before=runtime.release_threads)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> ModuleType:
        build = f"{__name__}.{instruction_set}.{name}"
        if find_spec(build) is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(build)
