"""A real Dask cluster on this machine gives the answers of threads, even when it loses a worker."""

import os
import signal
import time

import pandas as pd
import pytest
from click.testing import CliRunner
from test_fleet import MODEL, records

import sojourn
from sojourn.cli.main import main

distributed = pytest.importorskip("distributed")

STUDY = sojourn.Study({**MODEL, "queries": {"worn": {"probability": "B == worn", "at": 2}}})


@pytest.fixture(scope="module")
def address():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "scheduler_port": 0, "memory_limit": None}
    with distributed.LocalCluster(**settings, dashboard_address=None, silence_logs=50) as cluster:
        yield cluster.scheduler_address


def dying(mark, function, piece):
    """The first worker to get here is killed with the piece in its hands."""
    try:
        os.close(os.open(mark, os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return function(piece)
    os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    time.sleep(60)


def test_the_same_answers_when_a_worker_is_killed(address, tmp_path, monkeypatch):
    import cloudpickle

    class Unlucky(sojourn.Cluster):
        submitted = 0

        def submit(self, function, piece):
            self.submitted += 1
            if self.submitted == 3:
                return super().submit(dying, str(tmp_path / "killed"), function, piece)
            return super().submit(function, piece)

    cloudpickle.register_pickle_by_value(__import__(__name__))
    monkeypatch.setattr("sojourn.records.pieces.PIECE_UNITS", 5)
    monkeypatch.setattr("sojourn.learning.likelihood.TERM_ROWS", 120)
    table = records(30, seed=0)
    with Unlucky(address) as cluster:
        fleet = sojourn.run_fleet(STUDY, table, executor=cluster)
        assert (tmp_path / "killed").exists()
        pd.testing.assert_frame_equal(fleet, sojourn.run_fleet(STUDY, table), check_exact=True)
        here, there = (sojourn.fit(STUDY.network, table, visits=True, free="mend", executor=e) for e in (None, cluster))
        assert here.parameters == there.parameters
        here, there = (sojourn.sweep(STUDY, {"fail": [0.1, 0.2, 0.4]}, executor=e).to_json() for e in (None, cluster))
        assert here == there
        sampled = {"engine": "simulation", "seed": 1}
        assert STUDY.run(**sampled)["worn"].value == STUDY.run(**sampled, executor=cluster)["worn"].value


def test_the_flag(address, tmp_path):
    STUDY.save(tmp_path / "study.yaml")
    records(4, seed=1).to_csv(tmp_path / "log.csv", index=False)
    line = ["run", str(tmp_path / "study.yaml"), "--records", str(tmp_path / "log.csv"), "--csv"]
    here, there = (CliRunner().invoke(main, line + flags) for flags in ([], ["--cluster", address]))
    assert (there.exit_code, there.stdout) == (0, here.stdout)
