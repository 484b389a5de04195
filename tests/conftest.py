import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import Cluster


@pytest.fixture
def make_cluster():
    """Starts clusters for one test. Their folders are not pytest's, which others cannot enter."""
    with contextlib.ExitStack() as stack:

        def make(kind=Cluster, **options):
            folder = Path(tempfile.mkdtemp(prefix="gridlite-test-"))
            folder.chmod(0o755)
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            cluster = kind(folder, **options)
            stack.callback(cluster.stop)
            cluster.start()
            return cluster

        yield make


@pytest.fixture
def cluster(make_cluster):
    """One host with four slots."""
    return make_cluster()


@pytest.fixture
def pair(make_cluster):
    """Two hosts, local1 and local2, with four slots each."""
    return make_cluster(hosts=2)
