"""Real processes and real signals."""

import json
import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from scenes import TINY_FLAGS, command, run_shoal, scene

import shoal
from shoal.search.study import read_trials

pytestmark = pytest.mark.slow


def fit_words(data, run, trials=8, epochs=9):
    return ["fit", data, "--out", run, "--trials", trials, "--epochs", epochs, *TINY_FLAGS]


@contextmanager
def started(words):
    def hear_ctrl_c():  # a shell starts background jobs deaf to it
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    process = psutil.Popen(
        command(*words), preexec_fn=hear_ctrl_c, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()
        process.wait()


def ended(run):
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{run}/study.db?mode=ro", uri=True)) as study:
        return study.execute("select count(*) from trials where state != 'RUNNING'").fetchone()[0]
    return 0


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def story(run):
    return [(trial.params, trial.state, trial.intermediate_values) for trial in read_trials(run / "study.db")]


def workers_of(process):
    return [child for child in process.children() if "LokyProcess" in " ".join(child.cmdline())]


def test_a_run_killed_at_20_random_moments_ends_like_one_that_was_not(data, tmp_path):
    """The moments follow the run's own lines and trials, so that they fall in every stage on a machine of any speed."""
    whole, killed, chance = tmp_path / "whole", tmp_path / "killed", random.Random(0)
    assert run_shoal(*fit_words(data, whole, trials=60, epochs=27)).returncode == 0
    finished, kills = [], 0
    for moment in ["reading", "reading", "Split", "Starting", *range(1, 50, 3), "training the final", "testing"]:
        with started(fit_words(data, killed, trials=60, epochs=27)) as process:
            if isinstance(moment, str):
                any(moment in line for line in process.stdout)
            else:
                wait_until(lambda moment=moment: ended(killed) >= moment)
            time.sleep(chance.uniform(0, 0.06))
        kills += process.returncode == -signal.SIGKILL
        finished.append(len([trial for trial in read_trials(killed / "study.db") if trial.state.is_finished()]))
    assert (kills >= 20, finished) == (True, sorted(finished))
    assert run_shoal(*fit_words(data, killed, trials=60, epochs=27)).returncode == 0
    assert json.loads((killed / "metrics.json").read_text())["finishes"] == 1
    assert story(killed) == story(whole)
    assert (killed / "model/model.safetensors").read_bytes() == (whole / "model/model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("workers", "stop"), [(1, signal.SIGINT), (2, signal.SIGINT), (2, signal.SIGTERM), (1, signal.SIGHUP)]
)
def test_every_way_of_stopping_keeps_the_best_model_so_far(data, tmp_path, workers, stop):
    run = tmp_path / "run"
    with started([*fit_words(data, run, trials=10_000), "--workers", workers]) as process:
        wait_until(lambda: ended(run) >= 2)
        assert "Another fit" in run_shoal(*fit_words(data, run)).stderr
        for target in [*workers_of(process), process]:  # a terminal signals the whole group
            target.send_signal(stop)
        output = process.communicate(timeout=60)[0]
    assert process.returncode == 128 + stop
    assert "best model so far" in output
    assert "Traceback" not in output
    assert shoal.load(run).predict(scene(0)[0]).shape == (32, 32)
    assert not (run / "metrics.json").exists()
    assert run_shoal("report", run).returncode == 0


def test_a_closed_pipe_does_not_end_a_fit(data, tmp_path):
    with started(fit_words(data, tmp_path / "run", trials=1)) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(timeout=120) == 0
    assert (tmp_path / "run/report.html").exists()


def test_time_spent_suspended_is_not_taken_from_the_budget(data, tmp_path):
    with started(["fit", data, "--out", tmp_path / "run", "--time", 20, *TINY_FLAGS]) as process:
        any("searching" in line for line in process.stdout)
        process.suspend()
        time.sleep(20)
        process.resume()
        assert "training the final model" in process.communicate(timeout=120)[0]


def test_a_killed_worker_costs_one_trial_and_no_port_is_open(data, tmp_path):
    run = tmp_path / "run"
    with started([*fit_words(data, run, trials=12, epochs=90), "--workers", 2]) as process:
        wait_until(lambda: ended(run) >= 2)
        assert [each.net_connections() for each in [process, *workers_of(process)]] == [[], [], []]
        worker = workers_of(process)[0]
        worker.suspend()  # so that it holds a job when it dies
        time.sleep(2)
        worker.kill()
        assert process.wait(timeout=300) == 0
    trials = read_trials(run / "study.db")
    assert len(trials) == 12
    assert ["worker was killed" in t.user_attrs["cause"] for t in trials if "cause" in t.user_attrs] == [True]


def test_workers_are_not_restarted_when_a_network_takes_memory(data, tmp_path):
    sizes = ["--set=block4_width1=512", "--set=block4_width2=512", "--set=block4_layers=2"]
    result = run_shoal("fit", data, "--out", tmp_path / "run", "--trials", 4, "--epochs", 1, "--workers", 2, *sizes)
    assert (result.returncode, result.stderr) == (0, "")


def test_workers_do_not_outlive_a_killed_fit(data, tmp_path):
    with started([*fit_words(data, tmp_path / "run", trials=10_000), "--workers", 2]) as process:
        wait_until(lambda: ended(tmp_path / "run") >= 2)
        workers = workers_of(process)
    assert len(workers) == 2
    _, left = psutil.wait_procs(workers, timeout=10)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in left)


def test_a_diverging_trial_is_recorded_and_the_search_finishes(data, tmp_path):
    words = [*fit_words(data, tmp_path / "run", trials=8, epochs=30), "--swarm", "random", "--published"]
    assert run_shoal(*words, "--set", "learning_rate=0.003,1e9", "--set", "weight_decay=10").returncode == 0
    causes = [trial.user_attrs.get("cause", "") for trial in read_trials(tmp_path / "run/study.db")]
    assert any(cause.startswith("Diverged") for cause in causes)


@pytest.mark.parametrize("room", [20_000, 60_000, 150_000])  # the cache, the study and a checkpoint do not fit
def test_a_disk_that_takes_no_more_gets_a_clear_error_and_the_run_resumes(data, tmp_path, room):
    words = fit_words(data, tmp_path / "run", trials=2)
    full = run_shoal(*words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    assert full.returncode == 1
    assert "Make room" in full.stderr
    assert "Traceback" not in full.stderr
    assert run_shoal(*words).returncode == 0


def test_memory_and_disk_level_off_over_100_trials(data, tmp_path):
    run, memory, files = tmp_path / "run", [], []
    with started(fit_words(data, run, trials=110, epochs=1)) as process:
        for goal in (50, 100):
            wait_until(lambda goal=goal: ended(run) >= goal)
            memory.append(process.memory_info().rss)
            files.append(len(list((run / "checkpoints").glob("*.pt"))))
    assert memory[1] < 1.15 * memory[0]
    assert max(files) <= 6


def test_a_ray_cluster_loses_a_node_and_only_its_trial(data, tmp_path):
    pytest.importorskip("ray")
    sealed = ["unshare", "--map-root-user", "--net"]
    can_seal = sys.platform == "linux" and subprocess.run([*sealed, "true"], check=False).returncode == 0
    script = [
        sys.executable,
        Path(__file__).with_name("two_nodes.py"),
        "sealed" if can_seal else "open",
        tmp_path / "run",
    ]
    words = command(*fit_words(data, tmp_path / "run", trials=10, epochs=90))
    subprocess.run(
        [*sealed * can_seal, *script, *words], check=True, timeout=600, env={**os.environ, "HOME": str(tmp_path)}
    )
    trials = read_trials(tmp_path / "run/study.db")
    assert len(trials) == 10
    lost = ["Ray worker was lost" in t.user_attrs["cause"] for t in trials if "cause" in t.user_attrs]
    assert lost == [True]
    assert json.loads((tmp_path / "run/metrics.json").read_text())["test"]["mean_iou"] > 0.8
