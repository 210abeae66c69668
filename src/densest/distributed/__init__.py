"""Densities whose samples are spread over the workers of a Dask cluster."""

from densest._validation.extras import needs_extra

with needs_extra("dask", "densest.distributed"):
    import dask
    from packaging.version import Version

    from densest.distributed._sharded import Sharded

if Version(dask.__version__) < Version("2025.4.1"):
    raise ImportError(
        f"densest.distributed needs Dask 2025.4.1 or later, not {dask.__version__}. "
        'Upgrade it: pip install "densest[dask]"'
    )

__all__ = ["Sharded"]
