"""What shares a source stays on one side, and nothing else is tied together: through each kind's own reader."""

import shutil

import av
import numpy as np
import pandas as pd
import pytest
import rasterio
from PIL import Image, ImageOps
from rasterio.warp import transform
from scenes import GRID, QUICK, grid_at, save, write_geotiff

import shoal
from shoal import ShoalError
from shoal.progress import Progress
from shoal.tasks.segmentation.demo import scene
from shoal.tasks.skeleton.demo import walk

WHO = np.repeat(np.arange(40), 10)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def inspected(data, **options):
    found = shoal.inspect(data, quiet=True, **options)
    return found.task.samples, found.splits[0]


def inputs_of(frame, **options):
    return [column.name for column in shoal.inspect(frame, target="y", quiet=True, **options).task.table.columns]


def visits(rng, **columns):
    return pd.DataFrame({"x": rng.normal(size=400), "y": rng.normal(size=400), **columns})


def land(rng, side=64):
    image, water = scene(rng, side)
    return image.clip(0, 255).astype(np.uint8), water.astype(np.uint8) * 255


def write_pair(folder, name, image, mask, suffix=".png"):
    save(image, folder / "images" / f"{name}{suffix}")
    save(mask, folder / "masks" / f"{name}.png")


def write_chip(folder, name, image, mask, grid, crs="EPSG:32634"):
    write_geotiff(folder / "images" / f"{name}.tif", image, grid, crs)
    write_geotiff(folder / "masks" / f"{name}.tif", mask, grid, crs)


def are_tied_in_pairs(samples):
    """Names start with their original's number, in two digits."""
    tied = sorted(sorted(samples.names[index].rpartition("/")[2][:2] for index in own) for own in samples.copies())
    return tied == [[f"{number:02}"] * 2 for number in range(len(samples) // 2)]


SUBJECT_COLUMNS = (
    "Patient ID,PatientID,subject#,patient_nbr,PatientNo.,Patient Number,patient_name,participant_code,subj,sub_id,pid,"
    "USUBJID,SUBJID,MRN,user_id,customer_id,animal_id,Mouse,case_id,id,Proband,id_patient,unique_subject_id"
)


@pytest.mark.parametrize("name", SUBJECT_COLUMNS.split(","))
def test_a_subject_column_is_known_by_any_of_its_usual_names(rng, name):
    frame = visits(rng, **{name: WHO + 100})
    _, split = inspected(frame, target="y")
    assert not set(WHO[split.test]) & set(WHO[split.seen])
    assert inputs_of(frame) == ["x"]


def test_a_person_comes_before_a_group_which_stays_an_input(rng):
    frame = visits(rng, group=np.tile(list("abcdefghij"), 40), patient_id=WHO, patient_name=WHO + 7)
    assert inspected(frame, target="y")[0].subjects == list(map(str, WHO))
    assert inputs_of(frame) == inputs_of(frame, group="patient_id") == ["x", "group"]


@pytest.mark.parametrize(
    "columns",
    [
        {"group": WHO % 2},
        {"student": np.where(WHO % 2, "yes", "no")},
        {"zip_code": WHO + 90_000, "acid": WHO % 13, "grid": WHO},
    ],
)
def test_a_category_is_no_subject(rng, columns):
    assert inputs_of(visits(rng, **columns)) == ["x", *columns]


@pytest.mark.parametrize(
    "columns",
    [
        {"group": WHO % 4},
        {"machine_id": WHO},
        {"who": [f"P{person:02}" for person in WHO]},
        {"donor_site": [f"name {person}" for person in WHO], "y": np.where(WHO % 3, "ill", "well")},
        {"subject": np.tile(list("abcde"), 80), "student_id": WHO},
    ],
)
def test_a_column_with_two_readings_gets_a_question_that_either_answer_settles(rng, columns):
    frame, name = visits(rng, **columns), next(iter(columns))
    with pytest.raises(ShoalError, match=f"'{name}'.*--group"):
        inspected(frame, target="y")
    assert len(set(inspected(frame, target="y", group=name)[0].units)) == len(set(columns[name]))
    assert name in inputs_of(frame, group="none")


@pytest.mark.parametrize("pattern", ["patient{:02}/slice{}", "Pt{}/{}", "sub-{:02}_slice{}"])
def test_people_in_the_paths_of_images_are_subjects(tmp_path, rng, pattern):
    for person in range(6):
        for number in range(3):
            write_pair(tmp_path, pattern.format(person, number), *land(rng, 16))
    samples, split = inspected(tmp_path)
    assert np.bincount(samples.units).tolist() == [3] * 6
    assert len(split.test) % 3 == 0


def test_folders_within_classes_are_people_or_a_question(tmp_path, rng):
    for home, people in (("coded", ["Pt253", "Pt7", "Pt31", "Pt4"]), ("named", ["ann", "bo", "cy", "di"])):
        for number in range(16):
            folder = tmp_path / home / ["normal", "slow"][number % 4 // 2] / people[number % 4]
            folder.mkdir(parents=True, exist_ok=True)
            np.save(folder / f"{number}.npy", walk("normal", rng))
    assert set(inspected(tmp_path / "coded")[0].subjects) == {"Pt253", "Pt7", "Pt31", "Pt4"}
    with pytest.raises(ShoalError, match=r"--group folder.*--group none"):
        inspected(tmp_path / "named")
    assert set(inspected(tmp_path / "named", group="folder")[0].subjects) == {"ann", "bo", "cy", "di"}
    assert not inspected(tmp_path / "named", group="none")[0].has_subjects


def test_people_who_are_the_classes_are_not_kept_apart(tmp_path, rng):
    for number in range(16):
        (tmp_path / f"person{number % 4}").mkdir(exist_ok=True)
        np.save(tmp_path / f"person{number % 4}/person{number % 4}_take{number}.npy", walk("normal", rng))
    assert not inspected(tmp_path)[0].has_subjects


@pytest.mark.parametrize(
    ("change", "suffix"),
    [
        (lambda image, is_mask: image, ".jpg"),
        (lambda image, is_mask: ImageOps.mirror(image), ".png"),
        (lambda image, is_mask: image.transpose(Image.Transpose.ROTATE_90), ".png"),
        (lambda image, is_mask: image.resize((40, 40), 0 if is_mask else 2), ".png"),
        (lambda image, is_mask: image if is_mask else image.point(lambda value: 0.7 * value + 20), ".png"),
        (
            lambda image, is_mask: (
                image if is_mask else Image.blend(image, Image.effect_noise((64, 64), 60).convert("RGB"), 0.1)
            ),
            ".png",
        ),
    ],
    ids=["re-encoded", "flipped", "turned", "resized", "rescaled", "noised"],
)
def test_an_altered_image_stays_with_its_original(tmp_path, rng, change, suffix):
    for number in range(15):
        image, mask = map(Image.fromarray, land(rng))
        write_pair(tmp_path, f"{number:02}a", image, mask)
        write_pair(tmp_path, f"{number:02}b", change(image, False), change(mask, True), suffix)
    assert are_tied_in_pairs(inspected(tmp_path)[0])


@pytest.mark.parametrize(
    "change",
    [
        lambda joints, rng: (1000 * joints + 50).round(),
        lambda joints, rng: joints + rng.normal(0, 0.002, joints.shape),
        lambda joints, rng: joints[..., [2, 1, 0]],
        lambda joints, rng: (
            joints[:, [0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 16, 17, 18, 19, 12, 13, 14, 15]] * [-1, 1, 1]
        ),
    ],
    ids=["rescaled", "noised", "turned", "mirrored"],
)
def test_an_altered_recording_stays_with_its_original_and_walks_of_one_gait_do_not(tmp_path, rng, change):
    for number in range(30):
        (folder := tmp_path / ["normal", "slow"][number % 2]).mkdir(exist_ok=True)
        np.save(folder / f"{number:02}a.npy", joints := walk(folder.name, rng, *rng.uniform(0.8, 1.2, 3)))
        np.save(folder / f"{number:02}b.npy", change(joints, rng))
    assert are_tied_in_pairs(inspected(tmp_path)[0])


def test_a_re_encoded_smaller_mirrored_clip_stays_with_its_original(tmp_path, rng):
    def write(path, frames, side, crf):
        with av.open(path, "w") as out:
            stream = out.add_stream("libx264", rate=30, width=side, height=side, options={"crf": str(crf)})
            for frame in [*map(av.VideoFrame.from_ndarray, frames), None]:
                out.mux(stream.encode(frame))

    for number in range(12):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        image = land(rng)[0]
        frames = np.array([np.roll(image, 2 * step, axis=1) for step in range(10)])
        write(folder / f"{number:02}a.mp4", frames, 64, 18)
        write(folder / f"{number:02}b.mp4", frames[:, :, ::-1].copy(), 48, 26)
    assert are_tied_in_pairs(inspected(tmp_path)[0])


@pytest.mark.parametrize("noise", [0, 0.005])
def test_a_copied_row_stays_with_its_original(rng, noise):
    rows = rng.normal(size=(200, 7))
    frame = pd.DataFrame(np.vstack([rows, rows + noise * rng.normal(size=rows.shape)]), columns=list("abcdefy"))
    assert sorted(inspected(frame, target="y")[0].copies()) == [[row, row + 200] for row in range(200)]


@pytest.mark.parametrize("settings", [6, 60])
@pytest.mark.parametrize("classes", [False, True])
def test_replicates_are_no_copies_so_every_combination_is_trained_on(rng, settings, classes):
    which = np.repeat(np.arange(settings), 20)
    frame = pd.DataFrame({"sex": np.where(which % 2, "f", "m"), "cabin": [f"c{n // 2}" for n in which]})
    frame = frame.assign(
        dose=which / 7, y=rng.choice(["a", "b"], len(which)) if classes else rng.normal(size=len(which))
    )
    samples, split = inspected(frame, target="y")
    assert samples.copies() == []
    assert set(which[split.final]) == set(which)


def test_equal_answers_on_a_scale_join_no_people_and_cost_no_rows(rng):
    mood = rng.normal(size=(2000, 1))
    frame = pd.DataFrame((3 + 2 * mood + 0.3 * rng.normal(size=(2000, 8))).round().clip(1, 5)).add_prefix("q")
    samples, split = inspected(frame.assign(patient=np.arange(2000) // 10, y=mood[:, 0] > 0), target="y")
    assert len(set(samples.units)) == 200
    assert len(split.test) == 400
    assert len(split.final) > 1550


def test_a_blank_slice_in_each_patient_ties_nobody(tmp_path, rng):
    for number in range(30):
        image, mask = land(rng, 16)
        write_pair(tmp_path, f"patient{number // 3}/{number}", image * np.uint8(number % 3 > 0), mask)
    samples, split = inspected(tmp_path)
    assert (len(set(samples.units)), len(split.test), len(split.final)) == (10, 6, 24)


def ground_of(samples, rows, corners):
    """The pixels of the whole map that these samples cover."""
    covered = np.zeros((400, 400), dtype=bool)
    for name in (samples.names[row].removeprefix("images/") for row in rows):
        stem, _, block = name.partition(".tif")
        top, left = corners[stem]
        chip = covered[top : top + 64, left : left + 64]
        chip[tuple(slice(*map(int, span.split(":"))) for span in block[1:-1].split(", ") if span)] = True
    return covered


@pytest.mark.parametrize(("across", "step", "dates"), [(8, 32, 1), (3, 32, 1), (4, 64, 2), (1, 64, 6)])
def test_no_test_ground_is_trained_on(tmp_path, rng, across, step, dates):
    corners = {}
    for date in range(dates):
        image, mask = land(rng, 64 + step * (across - 1))
        for row, column in np.ndindex(across, across):
            corners[name := f"{date}_{row}_{column}"] = top, left = row * step, column * step
            window = np.s_[top : top + 64, left : left + 64]
            write_chip(tmp_path, name, image[window], mask[window], grid_at(column, row, step))
    samples, split = inspected(tmp_path)
    tested, trained = (ground_of(samples, rows, corners) for rows in (split.test, split.seen))
    assert not (tested & trained).any()
    assert trained.sum() > tested.sum() > 0


def test_the_same_ground_is_found_in_another_crs(tmp_path, rng):
    for number in range(6):
        write_chip(tmp_path, f"{number}a", *land(rng), grid_at(number, step=200))
        (x,), (y,) = transform("EPSG:32634", "EPSG:32635", *([value] for value in grid_at(number, step=200) * (0, 0)))
        write_chip(tmp_path, f"{number}b", *land(rng), rasterio.Affine(10, 0, x, 0, -10, y), "EPSG:32635")
    assert inspected(tmp_path)[0].units.tolist() == np.repeat(range(6), 2).tolist()


def wandering(rng):
    walks = pd.DataFrame(rng.normal(size=(500, 4)).cumsum(axis=0), columns=list("abcy"))
    return walks.assign(date=pd.date_range("2020-01-01", periods=500))


@pytest.mark.parametrize("options", [{}, {"drop": "date"}])
def test_a_table_that_drifts_is_tested_on_its_latest_rows(rng, options):
    frame = wandering(rng).sample(frac=1, random_state=0)
    assert frame.index[inspected(frame, target="y", **options)[1].test].min() == 400
    assert frame.index[inspected(frame, target="y", order_by="none")[1].test].min() < 100


def test_drift_is_found_in_interleaved_series_and_behind_a_strong_input(rng):
    shops = pd.concat([wandering(rng).assign(shop=f"s{n}x", y=lambda f, n=n: f.y + 500 * n) for n in range(4)])
    hidden = wandering(rng).assign(a=rng.normal(size=500), y=lambda frame: frame.y + 300 * frame.a)
    assert inspected(shops, target="y")[0].order is not None
    assert inspected(hidden, target="y")[0].order is not None


def test_dates_without_drift_and_birthdays_leave_the_split_random(rng):
    steady = wandering(rng).assign(y=rng.normal(size=500))
    ages = wandering(rng).rename(columns={"date": "date_of_birth"})
    assert inspected(steady, target="y")[0].order is inspected(ages, target="y")[0].order is None


@pytest.mark.parametrize("options", [{"folds": 3}, {"group": "a"}])
def test_drift_beside_folds_or_subjects_gets_a_question(rng, options):
    with pytest.raises(ShoalError, match=r"--order-by 'date'.*--order-by none"):
        inspected(wandering(rng).assign(a=np.arange(500) % 50), target="y", **options)


def test_evaluate_gives_the_score_without_people_that_were_trained_on(tmp_path, rng):
    shoal.fit(
        visits(rng, patient=WHO, split=np.where(WHO < 30, "train", "test")),
        target="y",
        out=tmp_path,
        trials=1,
        epochs=1,
    )
    later = visits(rng, patient=WHO + 20)
    mixed, new = (shoal.evaluate(tmp_path, rows, quiet=True) for rows in (later, later[later.patient >= 30]))
    assert mixed["test_without_copies"] == pytest.approx(new["test"]["rmse"])
    assert mixed["warnings"][0].startswith("100 of these 400")
    assert (new["test_without_copies"], new["warnings"]) == (None, [])


@pytest.mark.parametrize("on_a_map", [False, True])
def test_evaluate_on_the_training_scene_scores_its_untrained_blocks(tmp_path, rng, on_a_map):
    image, mask = land(rng, 160)
    write_chip(tmp_path / "data", "a", image, mask, GRID) if on_a_map else write_pair(
        tmp_path / "data", "a", image, mask
    )
    run = shoal.fit(tmp_path / "data", out=tmp_path / "run", **QUICK)
    assert shoal.evaluate(run, tmp_path / "data", quiet=True)["test_without_copies"] == pytest.approx(
        run.score, abs=0.01
    )


def test_evaluate_knows_a_re_encoded_training_image(trained, tmp_path, rng):
    run, data = trained
    for number in range(20):
        write_pair(
            tmp_path,
            number,
            np.asarray(Image.open(data / f"images/{number:02}.png"))[:, ::-1] // 2,
            Image.open(data / f"masks/{number:02}.png"),
        )
    assert shoal.evaluate(run, tmp_path, quiet=True)["warnings"][0].startswith(
        f"{20 - run.metrics['samples']} of these"
    )


def test_a_split_that_is_all_train_trains_on_everything_and_gives_no_score(tmp_path, rng, capsys):
    run = shoal.fit(visits(rng, split="Train"), target="y", out=tmp_path, trials=1, epochs=1)
    assert np.isnan(run.score)
    assert (run.metrics["test"]["rmse"], run.metrics["interval"]) == (None, None)
    assert len(shoal.load(run).network.state_dict()["members.0.network.centres"]) == 400
    assert "No test score" in capsys.readouterr().out
    assert "No test score" in (tmp_path / "report.html").read_text()


def test_shoals_own_masks_are_no_truth_until_someone_corrects_them(trained, tmp_path, rng):
    run, data = trained
    more = shutil.copytree(data, tmp_path / "more")
    new = [write_geotiff(more / f"images/new{n}.tif", land(rng, 32)[0], grid_at(n)) for n in range(2)]
    new.append(save(land(rng, 32)[0], more / "images/new2.png"))
    shoal.load(run).predict_files(new, more / "masks", Progress())
    with rasterio.open(more / "masks/new1.tif", "r+", IGNORE_COG_LAYOUT_BREAK=True) as file:
        file.write(np.tri(32, dtype=np.uint8) * 255, 1)
    assert [name for name in inspected(more)[0].names if "new" in name] == ["images/new1.tif"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "copies"), [("ombria_s2", 0), ("dubai_aerial", 0), ("pathological_gait", 0), ("remap/turning", 0)]
)
def test_distinct_real_samples_are_not_tied(real_data, name, copies):
    assert len(inspected(real_data / name)[0].copies()) == copies
