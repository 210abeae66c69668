"""Densities whose samples are spread over the workers of a Dask cluster."""

from densest._validation.extras import needs_extra

with needs_extra("dask", "densest.distributed"):
    from densest.distributed._sharded import Sharded

__all__ = ["Sharded"]
