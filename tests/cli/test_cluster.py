"""Fitting on a Dask cluster gives the local result, and cluster failures give clear errors."""

import os
import socket
from pathlib import Path

import joblib
import pandas as pd
import pytest

from pleatnet import PleatClassifier, load
from pleatnet.cli import search
from pleatnet.errors import PleatnetError
from pleatnet.utils import workers

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
CLUSTER_OPTIONS = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "n_workers": 2,
    "threads_per_worker": 1,
}
EFFORT = 0.2


def list_parameters(clf):
    net = clf.network_
    return [[part.tolist() for part in layer] for layer in (*net.layers, net.output)]


@pytest.fixture(scope="module")
def training_data(noisy_csv):
    frame = pd.read_csv(noisy_csv, dtype=str)
    return frame[["a", "b", "c"]].to_numpy().astype(float), frame["label"].to_numpy()


@pytest.fixture(scope="module")
def local_parameters(training_data):
    return list_parameters(PleatClassifier(effort=EFFORT).fit(*training_data))


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(**CLUSTER_OPTIONS) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_scheduler_option_gives_same_net_as_local_fit(run_fit, noisy_csv, client, local_parameters):
    with distributed.get_task_stream(client) as stream:
        result = run_fit(noisy_csv, "--effort", EFFORT, "--scheduler", client.scheduler.address)
    assert result.code == 0, result.err
    assert stream.data
    assert list_parameters(load("model.json")) == local_parameters


def test_scheduler_option_gives_same_header_as_local_compress(run, client):
    arguments = ("compress", "--demo", "-o", "car.h", "--effort", 0)
    assert run(*arguments, "--n-jobs", 1).code == 0
    local_header = Path("car.h").read_text()
    with distributed.get_task_stream(client) as stream:
        result = run(*arguments, "--scheduler", client.scheduler.address)
    assert result.code == 0, result.err
    assert stream.data
    assert Path("car.h").read_text() == local_header


def test_worker_version_mismatch_is_rejected(run_fit, noisy_csv, client, monkeypatch):
    monkeypatch.setattr(search, "__version__", "99")
    assert "on every worker" in run_fit(noisy_csv, "--scheduler", client.scheduler.address).err


def test_worker_crash_during_task_does_not_change_result(
    training_data, client, local_parameters, tmp_path
):
    class DieOnce(distributed.WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if start == "executing" and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os._exit(1)

    client.register_plugin(DieOnce())
    with joblib.parallel_config(backend="dask"):
        clf = PleatClassifier(effort=EFFORT, n_jobs=-1).fit(*training_data)
    assert (tmp_path / "died").exists()
    assert list_parameters(clf) == local_parameters


def test_unreachable_scheduler_is_an_error(run_fit, noisy_csv, monkeypatch):
    monkeypatch.setattr(search, "_CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        result = run_fit(
            noisy_csv, "--scheduler", f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
        )
    assert result.code == 2
    assert "No Dask scheduler answers" in result.err
    assert not Path("model.json").exists()


def test_task_that_repeatedly_crashes_workers_is_an_error():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        distributed.LocalCluster(**CLUSTER_OPTIONS) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        joblib.parallel_config(backend="dask", client=client),
        workers.open_worker_pool(-1) as map_tasks,
        pytest.raises(PleatnetError, match="keeps killing"),
    ):
        map_tasks(os._exit, [1])


def test_a_cluster_without_workers_is_an_error(run_fit, noisy_csv, monkeypatch):
    monkeypatch.setattr(workers, "_SECONDS_WITHOUT_WORKERS", 1)
    with distributed.LocalCluster(**CLUSTER_OPTIONS | {"n_workers": 0}) as cluster:
        result = run_fit(noisy_csv, "--effort", EFFORT, "--scheduler", cluster.scheduler_address)
    assert result.code == 2
    assert "no worker" in result.err
