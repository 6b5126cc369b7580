"""Shoal replaces or deletes only what it wrote and nobody has changed, and a model only by a better trained one."""

import json
import os
import shutil
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from scenes import QUICK, run_shoal, scene, write_geotiff

import shoal
from shoal import ShoalError
from shoal.data.cache import MappedFile, remove_cache
from shoal.outputs import new_output
from shoal.progress import Progress
from shoal.run import pipeline
from shoal.search.store import opened

ROWS = pd.DataFrame(np.random.default_rng(0).uniform(0, 10, (60, 2)), columns=["a", "b"]).eval("y = 10 * a + b")


def fit_rows(out, rows=ROWS, **options):
    return shoal.fit(rows, target="y", out=out, quiet=True, **{"trials": 1, "epochs": 1, **options})


def weights(run):
    return Path(run, "model/model.safetensors").read_bytes()


def final_epochs(run):
    with opened(Path(run), True) as store:
        return min(member.saved.epochs for member in store.final.members)


@pytest.fixture
def interrupted(data, tmp_path, monkeypatch):
    """A run that was stopped as it began to test."""

    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "load_model", stop)
        with pytest.raises(KeyboardInterrupt):
            shoal.fit(data, out=tmp_path / "run", **QUICK)
    return tmp_path / "run"


def test_a_smaller_budget_of_another_unit_leaves_the_model_and_more_trials_train_as_far(data, tmp_path):
    run = shoal.fit(data, out=tmp_path / "run", time=5, set=QUICK["set"], quiet=True)
    before, epochs = weights(run), final_epochs(run)
    assert shoal.fit(data, out=run, **{**QUICK, "epochs": 1}).metrics == run.metrics
    assert weights(run) == before
    assert (
        shoal.fit(data, out=run, **{**QUICK, "trials": run.metrics["trials"] + 1, "epochs": 1}).metrics["finishes"] == 2
    )
    assert final_epochs(run) >= epochs > 5


def test_more_trials_with_fewer_epochs_train_the_model_as_far_as_before(data, tmp_path):
    shoal.fit(data, out=tmp_path / "run", **{**QUICK, "epochs": 10})
    shoal.fit(data, out=tmp_path / "run", **{**QUICK, "trials": 2, "epochs": 1})
    assert final_epochs(tmp_path / "run") >= 15


DAMAGE = {
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "missing": Path.unlink,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "pattern", ["cache/arrays", "cache/index.json", "checkpoints/final*", "checkpoints/*.npy", "clock.json"]
)
def test_an_unfinished_run_with_damaged_files_ends_like_a_sound_one(data, interrupted, tmp_path, pattern, damage):
    (path,) = interrupted.glob(pattern)
    DAMAGE[damage](path)
    assert weights(shoal.fit(data, out=interrupted, **QUICK)) == weights(
        shoal.fit(data, out=tmp_path / "sound", **QUICK)
    )


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["checkpoints/*.pt", "study.db"])
def test_a_finished_run_with_damaged_files_says_so_and_keeps_its_model(tmp_path, pattern, damage):
    before = weights(fit_rows(tmp_path))
    for path in list(tmp_path.glob(pattern)):
        DAMAGE[damage](path)
    with pytest.raises(ShoalError, match="damaged or missing, so this run can't be trained further"):
        fit_rows(tmp_path, trials=2)
    assert weights(tmp_path) == before


def test_the_users_files_in_a_run_outlive_its_extension(tmp_path):
    fit_rows(tmp_path)
    names = [
        "model/CARD.md",
        "model/small/int8.onnx",
        "model/model.onnx",
        "checkpoints/keep.pt",
        "cache/notes.txt",
        "report.html",
    ]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    assert fit_rows(tmp_path, trials=2).metrics["finishes"] == 2
    assert [(tmp_path / name).read_text() for name in [*names[:-1], "report.edited-1.html"]] == ["mine"] * 6
    assert "Test RMSE" in (tmp_path / "report.html").read_text()
    assert not list(tmp_path.glob("test_predictions.edited*"))


def test_predict_replaces_its_own_csv_and_no_other(tmp_path):
    model, out = shoal.load(fit_rows(tmp_path / "run")), tmp_path / "out.csv"
    for count in (3, 5):
        ROWS[:count].to_csv(tmp_path / "new.csv", index=False)
        model.predict_files([tmp_path / "new.csv"], out, Progress())
    assert len(pd.read_csv(out)) == 5
    for path, text in [(out, out.read_text() + "7\n"), (tmp_path / "log.csv", "prediction_date,patient\n")]:
        path.write_text(text)
        with pytest.raises(ShoalError, match="nothing was written"):
            model.predict_files([tmp_path / "new.csv"], path, Progress())
        assert path.read_text() == text


def test_two_writers_of_one_file_do_not_mix_their_rows(tmp_path):
    out = tmp_path / "out.csv"
    with new_output(out) as slow:
        slow.write_text("first")
        with new_output(out) as quick:
            quick.write_text("second")
        assert out.read_text() == "second"
    assert out.read_text() == "first"


@pytest.fixture
def predicted(trained, tmp_path):
    """A function that predicts one georeferenced image again, and the mask that it has written once."""
    image = write_geotiff(tmp_path / "new/a.tif", scene(50, 300, 300)[0])

    def predict():
        shoal.load(trained[0]).predict_files([image], tmp_path / "masks", Progress())

    predict()
    return predict, tmp_path / "masks/a.tif"


def test_a_corrected_mask_is_kept_and_an_old_ones_overviews_are_not(predicted):
    predict, mask = predicted
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open(mask, "r+", IGNORE_COG_LAYOUT_BREAK=True) as file:
        file.build_overviews([2])
    assert mask.with_suffix(".tif.ovr").exists()
    predict()
    assert not mask.with_suffix(".tif.ovr").exists()
    with rasterio.open(mask, "r+", IGNORE_COG_LAYOUT_BREAK=True) as file:
        file.write(np.tri(300, dtype=np.uint8) * 255, 1)
    corrected = mask.read_bytes()
    with pytest.raises(ShoalError, match="has been changed"):
        predict()
    assert mask.read_bytes() == corrected


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_disk_that_fills_as_a_geotiff_closes_leaves_the_old_mask(predicted):
    import resource

    predict, mask = predicted
    before, limits = mask.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(ShoalError, match="could not be written whole"):
            predict()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert mask.read_bytes() == before
    assert list(mask.parent.glob("*.tif*")) == [mask]


def test_swapped_column_names_are_other_data(tmp_path):
    fit_rows(tmp_path)
    with pytest.raises(ShoalError, match="other data"):
        fit_rows(tmp_path, ROWS.rename(columns={"a": "b", "b": "a"}))


def test_a_pip_in_the_working_folder_is_not_run(tmp_path, monkeypatch):
    from shoal.data.video import mediapipe_files

    (tmp_path / "pip.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setattr(mediapipe_files, "RELEASE", "mediapipe==0.0.0")
    with pytest.raises(ShoalError, match="pip could not get"):
        mediapipe_files._downloaded()
    assert not (tmp_path / "ran").exists()


def test_a_change_to_the_decoder_retires_what_was_cached(tmp_path):
    package = shutil.copytree(Path(shoal.__file__).parent, tmp_path / "shoal")
    code = "from shoal.data.video import dataset, store; print(store.key_of(dataset.Survey()))"

    def key():
        return subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True).stdout

    before = key()
    with (package / "data/video/decoding.py").open("a") as file:
        file.write("WORTH_SEEKING = 17\n")
    assert key() != before


def test_the_cache_is_unmapped_before_it_is_deleted(tmp_path):
    (tmp_path / "arrays").write_bytes(b"1234")
    file = MappedFile(tmp_path / "arrays")
    mapping = weakref.ref(file.content.base)
    remove_cache(tmp_path)
    assert (mapping(), tmp_path.exists()) == (None, False)


def test_a_run_inside_its_data_is_not_read_as_data(tmp_path, monkeypatch):
    from shoal.tasks.skeleton.demo import walk

    for number in range(12):
        (tmp_path / ["normal", "slow"][number % 2]).mkdir(exist_ok=True)
        np.save(
            tmp_path / ["normal", "slow"][number % 2] / f"{number}.npy", walk("normal", np.random.default_rng(number))
        )
    monkeypatch.chdir(tmp_path)
    assert [shoal.fit(".", trials=1, epochs=count, quiet=True).metrics["finishes"] for count in (1, 2)] == [1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf_8_reach_the_end(data, tmp_path):
    for path in list(data.rglob("*.png")):
        path.rename(path.with_name(os.fsdecode(b"caf\xe9") + path.name))
    run = shoal.fit(data, out=tmp_path / "run", **QUICK)
    assert "caf\\udce9" in (run.path / "test_predictions.csv").read_text(encoding="utf-8")


def test_video_needs_no_writable_home(tmp_path):
    from shoal.tasks.video.demo import gesture, write_clip

    for number in range(4):
        (tmp_path / "data" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        write_clip(
            tmp_path / "data" / "ab"[number % 2] / f"{number}.mp4",
            gesture("wave", np.random.default_rng(number), number),
        )
    (tmp_path / "file").touch()
    bare = {name: value for name, value in os.environ.items() if name not in ("SHOAL_CACHE", "XDG_CACHE_HOME")}
    assert (
        "4 clips" in run_shoal("inspect", tmp_path / "data", env={**bare, "HOME": str(tmp_path / "file/home")}).stdout
    )


def test_what_makes_a_score_worthless_is_said_first(tmp_path, capsys, monkeypatch):
    from shoal.tasks.table.trainer import TableTrainer

    def advance(trainer, job, sound=TableTrainer.advance):
        if job.settings.get("basis") != "blended":
            raise MemoryError("too big")
        return sound(trainer, job)

    monkeypatch.setattr(TableTrainer, "advance", advance)
    rows = ROWS.assign(y=np.random.default_rng(1).permutation(["no"] * 54 + ["yes"] * 6))
    shoal.fit(rows, target="y", metric="accuracy", out=tmp_path, trials=4, epochs=1)
    warnings = json.loads((tmp_path / "metrics.json").read_text())["warnings"]
    for warning, words in zip(
        warnings,
        ["no better than a trivial", "never predicted: yes", "trials failed, most with MemoryError"],
        strict=True,
    ):
        assert words in warning
    printed, page = capsys.readouterr().out, (tmp_path / "report.html").read_text()
    assert printed.index(warnings[-1]) < printed.index("The model: ")
    assert page.index("trials failed, most with MemoryError") < page.index("Test accuracy")
