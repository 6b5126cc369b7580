import os
import subprocess
import sys

import pytest
from scenes import TINY_FLAGS, command, run_shoal

from shoal import ShoalError
from shoal.options import parse_duration


def test_help_loads_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "shoal", "fit", "--help"], capture_output=True, text=True, check=True
    )
    assert "--time" in result.stdout
    assert not {"torch", "optuna", "numpy"} & {line.split("|")[-1].strip() for line in result.stderr.splitlines()}


def test_fit_ends_with_the_score_and_a_command_that_works(data, tmp_path):
    fit = run_shoal("fit", "data", "--trials", 1, "--epochs", 2, *TINY_FLAGS, cwd=tmp_path)
    *lines, found, score, report, following = fit.stdout.splitlines()
    assert (fit.returncode, fit.stderr) == (0, "")
    assert ["class", "IoU", "Dice", "precision", "recall", "pixels"] in [line.split() for line in lines]
    assert found.startswith("Class 255: IoU ")
    assert score.startswith("Test mean IoU 0.")
    assert "not tested on new scenes" in score
    assert (tmp_path / report.removeprefix("Report: ")).exists()
    assert following == "Next: shoal predict runs/data data --out predictions"
    assert run_shoal(*following.split()[2:], cwd=tmp_path).returncode == 0
    assert len(list((tmp_path / "predictions").iterdir())) == 10
    assert "on 10 samples" in run_shoal("evaluate", "runs/data", "data", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["inspect", "data"], "images/00.png: has no mask"),
        (["inspect", "nowhere"], "nowhere does not exist"),
        (["inspect", "data/images"], "Can't tell what kind"),
        (["fit", "data", "--time", "5 parsecs"], "not a length of time"),
        (["predict", "data", "data", "--out", "out"], "not a run folder"),
        (["demo", "sound"], "Unknown kind"),
    ],
)
def test_bad_input_gets_one_message_and_no_traceback(data, tmp_path, words, message):
    (data / "masks/00.png").unlink()
    result = run_shoal(*words, cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: ")
    assert message in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("5M", 300), ("1h 30 min", 5400), ("1,5h", 5400), (45, 45)])
def test_reads_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "0s", "-5m", "5ms", "inf", "nan", "1h30"])
def test_refuses_what_is_no_duration(text):
    with pytest.raises(ShoalError):
        parse_duration(text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "metric"),
    [
        ("segmentation", b"mean IoU"),
        ("skeleton", b"balanced accuracy"),
        ("video", b"balanced accuracy"),
        ("table", b"balanced accuracy"),
    ],
)
def test_the_demo_runs_offline_on_a_terminal(tmp_path, kind, metric):
    import pty

    (tmp_path / f"runs/demo-{kind}").mkdir(parents=True)  # an earlier demo's folder is left alone
    screen, terminal = pty.openpty()
    env = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "none"), "TERM": "xterm", "COLUMNS": "200"}
    with subprocess.Popen(command("demo", kind), cwd=tmp_path, env=env, stdout=terminal, stderr=terminal) as demo:
        os.close(terminal)
        shown = b""
        while b"Next: " not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert demo.returncode == 0
    for part in (
        b"Wisconsin" if kind == "table" else b"synthetic",
        b"left | searching | ",
        b"validation " + metric + b" so far",
        b"Test " + metric,
    ):
        assert part in shown
