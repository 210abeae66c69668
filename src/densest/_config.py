"""What runs on this machine."""

import densest
from densest._compiled import instruction_set, runtime
from densest._engine.threads import available_threads


def show_config() -> None:
    """Print the version, the instruction set in use, the OpenMP runtime and the thread count."""
    print(f"densest {densest.__version__}")
    print(f"instruction set: {instruction_set}")
    print(f"OpenMP runtime: {runtime.openmp}")
    print(f"threads: {available_threads()}")
