import csv

import numpy as np
import pandas as pd
import pytest
import recordings as write
import torch
from scenes import saved_in_format_1

import shoal
from shoal import ShoalError
from shoal.data.sequences import Clips
from shoal.data.skeleton.joints import LAYOUTS
from shoal.nets.preprocessing import windows
from shoal.progress import Progress
from shoal.search.study import read_trials
from shoal.tasks.model import Request
from shoal.tasks.sequence.model import extents_of
from shoal.tasks.skeleton.demo import walk, write_demo
from shoal.tasks.skeleton.trainer import augmented

QUICK = {"trials": 1, "epochs": 1, "set": {"width": 16}, "quiet": True}
LIMP = walk("limp_left", np.random.default_rng(99))


@pytest.fixture(scope="module")
def walks(tmp_path_factory):
    home = tmp_path_factory.mktemp("walks")
    write_demo(home / "data")
    return shoal.fit(home / "data", out=home / "run", trials=1, epochs=25, set={"width": 32}, quiet=True), home / "data"


def class_folders(folder, joints=20):
    rng = np.random.default_rng(0)
    for gait in ("normal", "slow"):
        (folder / gait).mkdir(parents=True)
        for take in range(6):
            np.save(folder / gait / f"{take}.npy", walk(gait, rng)[: 1 + 9 * take, :joints])
    return folder


def test_tells_sides_and_speeds_apart_in_people_it_has_not_seen(walks):
    run, _ = walks
    assert (run.metrics["metric"], len(run.metrics["subjects"])) == ("balanced_accuracy", 2)
    assert run.score > 0.8
    assert run.metrics["interval"][0] < run.score
    assert shoal.load(run).attention(LIMP).shape[1] == 20


def test_the_joint_that_gives_the_label_away_is_named_first(tmp_path):
    rng = np.random.default_rng(0)
    for take in range(40):
        joints = walk("normal", rng)
        joints[:, 11, 1] += 0.05 * (take % 2)  # the right hand is held higher
        (tmp_path / f"data/{take % 2}").mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / f"data/{take % 2}/{take}.npy", joints)
    run = shoal.fit(tmp_path / "data", out=tmp_path / "run", **{**QUICK, "epochs": 50})
    assert run.metrics["findings"][0].startswith("The joints that move the answers most: right hand")
    assert shoal.load(run).influence(tmp_path / "data/1/1.npy").argmax() == 11


def test_predict_writes_labels_in_input_order_and_reproduces_the_test(walks, tmp_path):
    run, data = walks
    for _ in range(2):  # its own output may be replaced
        shoal.load(run).predict_files([data], tmp_path / "out.csv", Progress())
    rows = {row["path"]: row for row in csv.DictReader((tmp_path / "out.csv").open())}
    assert list(rows) == [row["path"] for row in csv.DictReader((data / "labels.csv").open())]
    for tested in csv.DictReader((run.path / "test_predictions.csv").open()):
        assert rows[tested["path"]]["prediction"] == tested["prediction"]
        assert sum(map(float, list(rows[tested["path"]].values())[2:])) == pytest.approx(1, abs=1e-4)
    with pytest.raises(ShoalError, match="not a prediction"):
        shoal.load(run).predict_files([data], data / "labels.csv", Progress())
    assert shoal.evaluate(run, data)["test_without_copies"] == pytest.approx(run.score)


def test_units_and_the_place_in_the_room_do_not_matter(walks):
    model = shoal.load(walks[0])
    np.testing.assert_allclose(
        model.predict_proba(1000 * (LIMP + np.array([4, 0, -7]))), model.predict_proba(LIMP), atol=1e-4
    )


def test_answers_stay_finite_for_holes_and_single_frames(walks):
    spoiled = LIMP.copy()
    spoiled[0], spoiled[-1], spoiled[:, 7] = np.nan, 1e267, 0
    model = shoal.load(walks[0])
    assert model.predict(spoiled) == model.predict(LIMP)
    assert np.isfinite(model.predict_proba([LIMP[:1], LIMP[:3]])).all()
    with pytest.raises(ShoalError, match="7 joints in 3-D, where 20"):
        model.predict(LIMP[:, :7])


def doubled(values):
    """The same movement at twice the rate."""
    return np.insert(values, range(1, len(values)), (values[1:] + values[:-1]) / 2, axis=0)


def test_an_older_model_reads_files_as_it_learned_them(tmp_path):
    model = shoal.load(saved_in_format_1("skeleton", tmp_path) / "run")
    expected, names = model.predict_proba(LIMP), [f"j{joint}" for joint in range(20)]
    np.testing.assert_allclose(model.predict_proba(write.wide(tmp_path / "a", LIMP, names, 120)), expected, atol=1e-6)
    hidden = np.dstack([LIMP, np.zeros(LIMP.shape[:2])])
    with pytest.raises(ShoalError, match="nobody is in any frame"):
        model.predict(hidden)
    noise = np.random.default_rng(0).random((9, 20, 3))
    np.testing.assert_array_equal(model.predict_proba(noise.reshape(9, 60)), model.predict_proba(noise))


def test_the_rate_option_is_for_what_gives_no_rate(walks, tmp_path):
    model, fast = shoal.load(walks[0]), doubled(LIMP)
    expected = model.predict_proba(LIMP)
    assert np.abs(model.predict_proba(fast) - expected).max() > 0.05
    np.testing.assert_allclose(model.predict_proba(fast, rate=60), expected, atol=0.01)
    np.testing.assert_allclose(model.graph_inputs(fast, rate=60)["joints"][0], LIMP, atol=1e-5)
    (tmp_path / "new/normal").mkdir(parents=True)
    for take in range(4):
        np.save(tmp_path / f"new/normal/{take}.npy", doubled(walk("normal", np.random.default_rng(take))))
    scores = [shoal.evaluate(walks[0], tmp_path / "new", rate=rate)["test"]["accuracy"] for rate in (60, None)]
    assert scores[0] > scores[1]
    np.save(tmp_path / "fast.npy", fast)
    model.predict_files([tmp_path / "fast.npy"], tmp_path / "out.csv", Progress(), Request(rate=60))
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv").iloc[0, 2:].astype(float), expected, atol=0.01)


def test_a_model_whose_rate_was_assumed_asks_for_it_before_converting(walks, tmp_path):
    model, path = shoal.load(walks[0]), write.trc(tmp_path / "a", doubled(LIMP), LAYOUTS[0].joints, 100)
    with pytest.raises(ShoalError, match=r"has 100 frames a second, .* --rate"):
        model.predict(path)
    np.testing.assert_allclose(model.predict_proba(path, rate=50), model.predict_proba(LIMP), atol=0.01)


def test_a_model_matches_names_converts_rates_and_refuses_the_rest(tmp_path):
    rng, names = np.random.default_rng(0), [f"Mk{letter}" for letter in "ABCDEFGHIJKLMNOPQRST"]
    for take, gait in enumerate(["normal", "slow"] * 6):
        write.trc(tmp_path / f"data/{gait}/{take}", walk(gait, rng), names, 50)
    model = shoal.load(shoal.fit(tmp_path / "data", out=tmp_path / "run", **QUICK))
    renamed = [f"Bo:{name.upper()}" for name in reversed(names)]
    other = write.c3d(tmp_path / "other", 1000 * doubled(LIMP)[:, ::-1], renamed, 100)
    np.testing.assert_allclose(model.clip_of(other).frames[::2], model.clip_of(LIMP).frames, atol=0.01)
    assert (model.clip_of(other).rate, model.clip_of(LIMP).rate) == (100, 50)
    np.testing.assert_allclose(model.graph_inputs(other)["joints"][0], 1000 * LIMP, atol=0.01)
    with pytest.raises(ShoalError, match=r"lacks the joint\(s\) MkA\."):
        model.predict(write.trc(tmp_path / "less", LIMP[:, 1:], names[1:], 50))
    np.save(tmp_path / "bare.npy", LIMP)
    with pytest.raises(ShoalError, match=r"bare\.npy: gives no frame rate.* --rate"):
        model.predict(tmp_path / "bare.npy")


def test_resampling_keeps_a_walks_speed():
    frames = np.concatenate([np.arange(n)[:, None, None] * np.ones((2, 2), np.float32) for n in (31, 121)]).astype(
        np.float32
    )
    clips = Clips(frames, (2, 2), np.array([31, 121]), np.array([30.0, 30.0]))
    spans, places = torch.tensor([[[1.0], [0.5]], [[0.0], [1.0]]], dtype=torch.float64)
    x, seconds = windows(torch.from_numpy(clips.frames), extents_of(clips, np.arange(2)), 8, spans, places)
    torch.testing.assert_close(x.diff(dim=1) / seconds[:, None, None, None], torch.full((2, 7, 2, 2), 30.0))


def test_mirroring_happens_only_on_request(walks):
    run, _ = walks
    assert "mirror" not in read_trials(run.path / "study.db")[0].params
    still = {**run.metrics["winners"][0]["settings"], "turn": 0, "tilt": 0, "stretch": 0, "noise": 0}
    x, body = torch.tensor(LIMP, dtype=torch.float32).expand(8, -1, -1, -1), shoal.load(run).body
    torch.testing.assert_close(augmented(x, body, still, np.random.default_rng(0)), x)
    heights = augmented(x, body, {**still, "mirror": True}, np.random.default_rng(0))[:, 0, 14, 1]  # the left ankle
    assert set(heights.tolist()) == {x[0, 0, 14, 1].item(), x[0, 0, 18, 1].item()}


def test_seven_joints_and_the_users_bones_train_from_class_folders(tmp_path):
    (tmp_path / "bones.txt").write_text("0,1\n1,2\n2,3\n2,4\n4,5\n5,6\n")
    data = class_folders(tmp_path / "data", joints=7)
    run = shoal.fit(data, out=tmp_path / "run", bones=tmp_path / "bones.txt", **{**QUICK, "trials": 7})
    assert shoal.load(run).predict(data / "slow/0.npy") in ("normal", "slow")
    assert {trial.state.name for trial in read_trials(run.path / "study.db")} <= {"COMPLETE", "PRUNED", "RUNNING"}


@pytest.mark.parametrize("model", ["ridge", "bilstm"])
def test_the_other_families_learn_and_are_explained_without_attention(walks, tmp_path, model):
    run = shoal.fit(walks[1], out=tmp_path / "run", model=model, trials=1, epochs=30, quiet=True)
    assert (run.score > 0.9, run.metrics["winners"][0]["recipe"]) == (True, model)
    assert "The joints that move the answers most" in run.metrics["findings"][0]
    with pytest.raises(ShoalError, match="--model sbgc-lstm"):
        shoal.load(run).attention(LIMP)


def test_the_published_network_starts_its_fuzzy_rules(tmp_path, monkeypatch):
    monkeypatch.setattr("shoal.tasks.sequence.trainer.RULES_AT_STEP", 2)
    run = shoal.fit(class_folders(tmp_path / "data"), out=tmp_path / "run", published=True, **{**QUICK, "epochs": 4})
    network = shoal.load(run).network.members[0].network
    assert not network.residual
    assert network.heads[0].centres.std() > 0.1


def test_empty_and_odd_files_are_named(tmp_path):
    data = class_folders(tmp_path / "data")
    np.save(data / "slow/empty.npy", np.zeros((9, 20, 3)))
    np.save(data / "slow/short.npy", LIMP[:, :7])
    with pytest.raises(ShoalError, match=r"(?s)slow/empty\.npy: nobody is in any frame.*slow/short\.npy: has 7 joints"):
        shoal.inspect(data)
    assert "12 recordings" in str(shoal.inspect(data, skip_bad=True))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("nw_ucla", ["Kinect v1 layout; the vertical axis is y", "95 test sample(s) copy training ones"]),
        ("pathological_gait", ["Kinect v2 layout; the vertical axis is z", "missing or corrupt joints"]),
    ],
)
def test_real_data_is_understood_and_learned(real_data, tmp_path, capsys, name, said):
    run = shoal.fit(real_data / name, out=tmp_path / "run", trials=1, epochs=5)
    output = capsys.readouterr().out
    assert [part for part in said if part not in output] == []
    assert run.score > 0.65


def test_a_class_folder_may_be_a_link(tmp_path):
    rng = np.random.default_rng(0)
    for folder in ("walks/normal", "walks/slow", "elsewhere/limp_left"):
        (tmp_path / folder).mkdir(parents=True)
        for number in range(4):
            np.save(tmp_path / folder / f"{number}.npy", walk(folder.split("/")[1], rng))
    (tmp_path / "walks/limp_left").symlink_to(tmp_path / "elsewhere/limp_left")
    (tmp_path / "elsewhere/limp_left/back").symlink_to(tmp_path / "walks")
    assert shoal.inspect(tmp_path / "walks").task.target.counts == {"limp_left": 4, "normal": 4, "slow": 4}


@pytest.mark.parametrize(
    "counts", [{"normal": 200, "slow": 8}, {"normal": 40, "slow": 40, "limp_left": 40, "limp_right": 1}]
)
def test_a_rare_class_costs_the_others_next_to_nothing(tmp_path, counts):
    rng = np.random.default_rng(0)
    for gait, count in counts.items():
        (tmp_path / "data" / gait).mkdir(parents=True)
        for take in range(count):
            np.save(tmp_path / "data" / gait / f"{take}.npy", walk(gait, rng))
    model = shoal.load(
        shoal.fit(tmp_path / "data", out=tmp_path / "run", **{**QUICK, "epochs": 20, "set": {"width": 32}})
    )
    new = {gait: [walk(gait, rng) for _ in range(20)] for gait in counts}
    for gait in (gait for gait, count in counts.items() if count > 1):
        assert model.predict(new[gait]).count(gait) >= 18
    means = [count * model.predict_proba(new[gait]).mean(axis=0) for gait, count in counts.items()]
    shares = [counts[gait] / sum(counts.values()) for gait in model.classes]
    np.testing.assert_allclose(sum(means) / sum(counts.values()), shares, atol=0.05)


@pytest.mark.slow
def test_real_grades_with_one_example_of_the_worst_beat_the_trivial_guess(real_data, tmp_path):
    folder = real_data / "remap/sit_to_stand"
    table = pd.read_csv(folder / "labels.csv").dropna(subset="updrs_3_9")
    table = table.assign(path=[folder / path for path in table.path], label=table.updrs_3_9.astype(int))
    table[["path", "label", "subject"]].to_csv(tmp_path / "grades.csv", index=False)
    run = shoal.fit(tmp_path / "grades.csv", out=tmp_path / "run", trials=1, epochs=20, quiet=True)
    assert run.score > run.metrics["trivial"]["balanced_accuracy"]
    assert (pd.read_csv(run.path / "test_predictions.csv").prediction == 4).mean() < 0.05
