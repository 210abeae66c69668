"""What runs on this machine."""

from densest._compiled import instruction_set, runtime
from densest._engine.threads import available_threads


def show_config() -> None:
    """Print the version, the instruction set in use, the OpenMP runtime and the thread count."""
    from importlib.metadata import version

    print(f"densest {version('densest')}")
    print(f"instruction set: {instruction_set}")
    print(f"OpenMP runtime: {runtime.openmp}")
    print(f"threads: {available_threads()}")
