import dask
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def cluster():
    """Two worker processes of one thread each, reachable from this machine only."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    # Tests kill workers. By default, the cluster closes for good one that is absent 15 s later.
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=120)
        yield client
