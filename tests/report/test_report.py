import json
import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import missing
from scenes import QUICK, run_shoal
from sklearn.metrics import confusion_matrix, roc_auc_score

import shoal
from shoal.report import write_report
from shoal.tasks.skeleton.demo import write_demo as write_walks
from shoal.tasks.video.demo import write_demo as write_gestures

RNG = np.random.default_rng(0)
BRIEF = {"trials": 1, "epochs": 1, "quiet": True}


def figures(run):
    return {one["title"]: one for one in json.loads((run.path / "evidence.json").read_text())["exhibits"]}


def page(run):
    return (run.path / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def many_classes(tmp_path_factory):
    labels = np.arange(1500) % 100
    names = np.array([f"$sign_{number}^ 手 <b>" for number in range(100)])
    frame = pd.DataFrame(RNG.normal(size=(100, 5))[labels] + RNG.normal(0, 0.4, (1500, 5)))
    frame = frame.assign(sign=names[labels], signer=np.arange(1500) // 30)
    options = {**BRIEF, "trials": 12, "model": "rbf", "published": True, "set": {"solver": "exact", "centres": 200}}
    return shoal.fit(frame, target="sign", out=tmp_path_factory.mktemp("many") / "run", **options)


def test_two_classes_get_the_scores_that_scikit_learn_gives(tmp_path):
    ill = RNG.random(600) < 0.25
    frame = pd.DataFrame({"x": RNG.normal(ill), "z": RNG.random(600), "state": np.where(ill, "ill", "well")})
    run = shoal.fit(frame, target="state", metric="accuracy", out=tmp_path / "run", **BRIEF)
    tested = pd.read_csv(run.path / "test_predictions.csv")
    counts, shown = confusion_matrix(tested.truth, tested.prediction), figures(run)
    area = roc_auc_score(tested.truth == "ill", shoal.load(run).predict_proba(frame.iloc[tested.row])[:, 0])
    assert dict(shown["Sensitivity and specificity"]["rows"]) == pytest.approx(
        {
            "sensitivity": counts[0, 0] / counts[0].sum(),
            "specificity": counts[1, 1] / counts[1].sum(),
            "area under the ROC curve": area,
        },
        abs=0.01,
    )
    assert all(counts[truth, guess] == count for truth, guess, count in shown["Confusion matrix"]["cells"])
    assert run.metrics["trivial"]["accuracy"] == pytest.approx((tested.truth == "well").mean())
    assert [name for name, _ in shown["The inputs that it relies on"]["rows"]] == ["x", "z"]


def test_amounts_get_their_plots_and_the_reports_command_repeats_the_run(tmp_path):
    frame = pd.DataFrame(RNG.normal(size=(90, 3)), columns=["a", "it's b", "c"]).assign(y=lambda rows: rows.c**2)
    frame.to_csv(tmp_path / "my table.csv", index=False)
    options = {"target": "y", "drop": "it's b", "set": {"spread": (1, 2)}, "seed": 3, **BRIEF, "trials": 5}
    run = shoal.fit(tmp_path / "my table.csv", out=tmp_path / "run", **options)
    tested = pd.read_csv(run.path / "test_predictions.csv")
    assert figures(run)["Residuals"]["axes"]["true - predicted"] == pytest.approx(
        list(tested.truth - tested.prediction)
    )
    assert run.metrics["trivial"]["rmse"] == pytest.approx(
        np.sqrt(((tested.truth - frame.y.drop(tested.row - 2).mean()) ** 2).mean())
    )
    command = re.search("<pre>(.*)</pre>", page(run))[1].replace("&#39;", "'").replace("&#34;", '"')
    assert str(tmp_path) not in page(run)
    assert run_shoal(*shlex.split(command)[1:], "--out", "again", cwd=tmp_path).returncode == 0
    assert json.loads((tmp_path / "again/metrics.json").read_text())["test"] == pytest.approx(run.metrics["test"])


def test_masks_are_shown_over_their_images_and_pixels_get_a_curve(trained):
    run, _ = trained
    shown = figures(run)
    assert [len(shown[f"The {rank} mask"]["pictures"]) for rank in ("best", "typical", "worst")] == [4, 4, 4]
    assert sum(count for *_, count in shown["Confusion matrix"]["cells"]) == 4 * 32 * 32
    assert dict(shown["Sensitivity and specificity"]["rows"])["area under the ROC curve"] > 0.95
    assert run.metrics["trivial"]["mean_iou"] < 0.5 < run.score
    clock = json.loads((run.path / "clock.json").read_text())
    assert sum(clock["phases"].values()) == pytest.approx(clock["seconds"], abs=0.1)


def test_attention_is_drawn_on_an_upright_skeleton_and_over_time(tmp_path):
    write_walks(tmp_path / "data")
    shown = figures(shoal.fit(tmp_path / "data", out=tmp_path / "run", set={"width": 16}, **BRIEF))
    body = shown["Attention on the skeleton"]
    places = dict(zip(body["joints"], body["places"], strict=True))
    assert places["head"][1] > places["pelvis"][1] > places["left_foot"][1]
    assert places["left_shoulder"][0] > places["right_shoulder"][0]
    assert np.shape(shown["Attention over time"]["values"]) == (20, 4)


def test_frames_are_in_the_report_only_while_they_are_asked_for(tmp_path):
    write_gestures(tmp_path / "data")
    for asked in (False, True, False):
        pins = {"backbone": "scratch", "width": 8, "pixels": 32, "learning_rate": 1e-6}
        run = shoal.fit(tmp_path / "data", out=tmp_path / "run", set=pins, show_frames=asked, **BRIEF)
        assert ("Most confused" in page(run), "image/jpeg" in page(run), run.metrics["finishes"]) == (True, asked, 1)


def test_an_unfinished_run_and_one_without_evidence_get_a_report(data, tmp_path):
    run = shoal.fit(data, out=tmp_path / "run", **QUICK)
    for name in ("evidence.json", "clock.json"):
        (run.path / name).unlink()
    assert "By class" in write_report(run.path).read_text(encoding="utf-8")
    (run.path / "metrics.json").unlink()
    assert "not finished" in write_report(run.path).read_text(encoding="utf-8")


def test_a_hundred_classes_make_a_small_page(many_classes):
    assert len(page(many_classes).encode()) < 1e6
    assert "The settings that mattered" in page(many_classes)
    assert "手 <b>" not in page(many_classes)


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 375])
def test_it_loads_in_a_browser_with_no_error_and_no_request(many_classes, trained, width):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or missing("needs Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        for run in (many_classes, trained[0]):
            tab, events = browser.new_page(viewport={"width": width, "height": 800}), []
            for event in ("request", "console", "pageerror"):
                tab.on(event, lambda happening, events=events: events.append(getattr(happening, "url", happening)))
            tab.goto(address := (run.path / "report.html").as_uri())
            assert [event for event in events if not str(event).startswith("data:")] == [address]
            assert tab.evaluate("document.images.length > 1 && [...document.images].every(image => image.naturalWidth)")
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
        browser.close()
