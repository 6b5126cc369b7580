import csv
import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
import torch
from PIL import Image
from scenes import GRID, QUICK, black_and_white, save, scene, write_geotiff, write_manifest, write_set
from sklearn.metrics import jaccard_score
from torch import nn

import shoal
from shoal import ShoalError
from shoal.data.segmentation.rasters import Raster
from shoal.options import Options
from shoal.progress import Progress
from shoal.run.inspection import inspect_data
from shoal.search.study import read_trials
from shoal.tasks.contract import Setup
from shoal.tasks.segmentation.recipes import ENCODERS
from shoal.tasks.segmentation.tiles import Tiler
from shoal.training.hardware import Hardware


def predict(run, source, out):
    shoal.load(run).predict_files([source], out, Progress())
    return out


def test_predicting_the_test_files_reproduces_the_score(trained, tmp_path):
    run, data = trained
    masks = predict(run, data / "images", tmp_path)
    names = [row["path"].removeprefix("images/") for row in csv.DictReader((run.path / "test_predictions.csv").open())]
    truth, predicted = (np.ravel([Image.open(folder / name) for name in names]) for folder in (data / "masks", masks))
    assert set(predicted) == {0, 255}
    assert jaccard_score(truth, predicted, average="macro") == pytest.approx(run.score)
    assert run.metrics["classes"]["255"]["iou"] == pytest.approx(jaccard_score(truth, predicted, pos_label=255))
    assert run.score > 0.9


def test_arrays_and_files_give_the_same_mask(trained):
    model, image = shoal.load(trained[0]), scene(3)[0]
    expected = model.predict(trained[1] / "images/03.png")
    for given in (image, image.transpose(2, 0, 1), image.astype(float), Image.fromarray(image)):
        np.testing.assert_array_equal(model.predict(given), expected)
    np.testing.assert_array_equal(model.predict(np.stack([image] * 2))[1], expected)


@pytest.mark.parametrize("shape", [(1, 1), (64, 64), (100, 100), (65, 333), (500, 70)])
def test_blended_tiles_answer_for_every_pixel_once(shape):
    pixels = np.random.default_rng(0).random((*shape, 4), dtype=np.float32)
    raster = Raster(pixels)
    strips = Tiler(nn.Softmax(1), Hardware(torch.device("cpu"), False), 4, 64).strips(raster.read, raster.header.whole)
    np.testing.assert_array_equal(np.concatenate([strip[1] for strip in strips]), pixels.argmax(-1))


def test_a_scene_in_tiles_of_64_scores_exactly_its_pixels(tmp_path):
    data = write_manifest(write_set(tmp_path / "data", size=(100, 100)), "split", lambda n: "train" if n else "test")
    run = shoal.fit(data, out=tmp_path / "run", tile=64, **QUICK)
    assert sum(scores["pixels"] for scores in run.metrics["classes"].values()) == 10_000


def test_mixed_sizes_and_modes_train_together_and_come_back_at_their_size(tmp_path):
    sizes = [(65, 97), (128, 80)] * 4
    for number, size in enumerate(sizes):
        image, water = scene(number, *size)
        save(Image.fromarray(image).convert(["RGB", "L", "RGBA"][number % 3]), tmp_path / f"data/images/{number}.png")
        save(black_and_white(water), tmp_path / f"data/masks/{number}.png")
    masks = predict(shoal.fit(tmp_path / "data", out=tmp_path / "run", **QUICK), tmp_path / "data", tmp_path / "out")
    assert [np.shape(Image.open(path)) for path in sorted(masks.iterdir())] == sizes


def test_large_photos_are_shrunk_and_their_masks_are_not(tmp_path):
    for number in range(6):
        image, water = scene(number, 600 + 100 * number, 700)
        save(image, tmp_path / f"data/Image/{number}.jpg")
        save(black_and_white(water), tmp_path / f"data/Mask/{number}.png")
    run = shoal.fit(tmp_path / "data", out=tmp_path / "run", **{**QUICK, "epochs": 3})
    image, water = scene(9, 1500, 2000)
    assert (shoal.load(run).predict(image) == water * 255).mean() > 0.97
    assert "photos are shrunk" in " ".join(run.metrics["notes"])


@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_masks_come_back_in_the_users_colours(tmp_path, mode):
    def draw(water):
        image = Image.fromarray(np.where(water, 2, 5).astype(np.uint8))
        image.putpalette([0] * 6 + [0, 0, 200] + [0] * 6 + [90, 60, 0])
        return image.convert(mode)

    data = write_set(tmp_path / "data", draw=draw)
    run = shoal.fit(data, out=tmp_path / "run", **{**QUICK, "epochs": 25})
    mask, truth = Image.open(predict(run, data, tmp_path / "out") / "00.png"), Image.open(data / "masks/00.png")
    assert mask.mode == mode
    assert np.equal(mask, truth).mean() > 0.9
    assert {colour for _, colour in mask.convert("RGB").getcolors()} == {(0, 0, 200), (90, 60, 0)}


def test_a_geotiff_keeps_its_place_and_its_no_data_is_never_dry(trained, tmp_path):
    image, water = scene(1, 900, 1000)
    image[:100] = 0
    masks = predict(trained[0], write_geotiff(tmp_path / "scene.tif", image, nodata=0), tmp_path / "out")
    with rasterio.open(masks / "scene.tif") as file:
        mask = file.read(1, masked=True)
        assert (file.crs, file.transform) == (rasterio.CRS.from_epsg(32634), GRID)
        assert file.nodata not in (None, 0, 255)
    assert mask.mask[:100].all()
    assert not mask.mask[100:].any()
    assert (mask == water * 255).mean() > 0.9
    predict(trained[0], tmp_path / "scene.tif", masks)  # its own output may be replaced


def test_many_bands_with_holes_train_to_a_finite_loss(tmp_path):
    image, water = scene(0, 160, 160)
    bands = np.tile(image, 3)[..., :7] * np.float32(40)
    bands[::9, ::9] = np.nan
    write_geotiff(tmp_path / "data/images/a.tif", bands)
    write_geotiff(tmp_path / "data/masks/a.tif", np.where(np.eye(160), -1, water).astype(np.int16))
    run = shoal.fit(tmp_path / "data", out=tmp_path / "run", **{**QUICK, "epochs": 25})
    assert run.score > 0.8


@pytest.mark.parametrize(("change", "band"), [(lambda x: x + np.array([0, 900, 0]), 2), (lambda x: x / 255, 1)])
def test_input_in_other_units_is_named_by_band(trained, change, band):
    with pytest.warns(UserWarning, match=f"the array: band {band} runs from"):
        shoal.load(trained[0]).predict(change(scene(0)[0]))


def test_predict_never_overwrites_the_users_files(trained, data):
    before = (data / "masks/00.png").read_bytes()
    for out in ("masks", "images"):
        with pytest.raises(ShoalError, match="not a prediction"):
            predict(trained[0], data / "images", data / out)
    assert (data / "masks/00.png").read_bytes() == before


def test_predict_names_every_bad_input_before_writing(trained, data, tmp_path):
    write_geotiff(data / "images/many.tif", np.zeros((8, 8, 6), np.uint8))
    save(scene(0)[0], data / "images/00.jpg")
    with pytest.raises(ShoalError, match=r"(?s)many\.tif: has 6 band.*would both be"):
        predict(trained[0], data / "images", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_evaluate_reads_another_coding_and_notices_training_data(trained, tmp_path):
    ones = write_set(tmp_path / "ones", count=20, draw=lambda water: water.astype(np.uint8))
    metrics = shoal.evaluate(trained[0], ones)
    assert metrics["test"] == shoal.evaluate(trained[0], trained[1])["test"]
    assert metrics["test_without_copies"] == pytest.approx(trained[0].score)
    with pytest.raises(ShoalError, match="does not know: 7"):
        shoal.evaluate(
            trained[0], write_set(tmp_path / "three", draw=lambda w: np.where(np.eye(32), 7, w * 255).astype(np.uint8))
        )


def test_the_published_method_searches_the_architecture_alone(data, tmp_path):
    run = shoal.fit(data, out=tmp_path / "run", published=True, trials=3, epochs=1, max_params="300k", quiet=True)
    trials = read_trials(run.path / "study.db")
    assert {name.split("_")[1][:5] for trial in trials for name in trial.params} == {"layer", "width", "kerne"}
    assert len({str(trial.params) for trial in trials}) == 3
    assert sum(parameter.numel() for parameter in shoal.load(run).network.parameters()) <= 300_000


def test_without_pretrained_weights_it_says_so_and_searches_from_scratch(data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    run = shoal.fit(data, out=tmp_path / "run", trials=1, epochs=1)
    assert "Searching from scratch" in capsys.readouterr().out
    assert run.metrics["winners"][0]["settings"]["encoder"] == "none"
    with pytest.raises(ShoalError, match="can't be downloaded"):
        shoal.fit(data, out=tmp_path / "pinned", trials=1, epochs=1, set={"encoder": "resnet18.a1_in1k"})


def test_pretrained_encoders_start_from_their_weights(pretrained, data, tmp_path):
    import safetensors.torch

    run = shoal.fit(data, out=tmp_path / "run", trials=2, epochs=1, set={"encoder_rate": 0}, quiet=True)
    assert {trial.user_attrs["recipe"] for trial in read_trials(run.path / "study.db")} == set(ENCODERS)
    name = json.loads((run.path / "model/model.json").read_text())["members"][0]["encoder"]
    first, weights = next(shoal.load(run).network.members[0].network.encoder.named_parameters())
    torch.testing.assert_close(weights.cpu(), safetensors.torch.load_file(pretrained[name].path)[first])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "classes", "least"), [("ombria_s2", 2, 0.6), ("dubai_aerial", 6, 0.15), ("sen1floods11_sample", 2, 0.6)]
)
def test_real_data_works_as_it_is(real_data, pretrained, tmp_path, name, classes, least):
    run = shoal.fit(real_data / name, out=tmp_path / "run", trials=2, epochs=20 if "sen1" in name else 2, quiet=True)
    assert len(run.metrics["classes"]) == classes
    assert run.score > least
    image = next((real_data / name / "images").iterdir())
    scene = real_data / name if "sen1" in name else image  # its one scene has two sources
    (mask,) = predict(run, scene, tmp_path / "out").glob("*.[tp][in][fg]")
    assert mask.name == next((real_data / name / "masks").glob(f"{image.stem}.*")).name


def test_images_that_share_a_batch_get_their_own_masks_and_warnings(trained, tmp_path):
    model, said = shoal.load(trained[0]), []
    images = [scene(number, 32, 32 + 16 * (number % 2))[0].astype(np.float32) for number in range(7)]
    images[2][:5] = np.nan
    images[4] *= 40
    paths = [write_geotiff(tmp_path / f"{number}.tif", image) for number, image in enumerate(images)]
    progress = Progress()
    progress.say = said.append
    model.predict_files(paths, tmp_path / "masks", progress)
    assert [Path(line.split(":")[0]).name for line in said] == ["4.tif"]
    for number in (0, 1, 2, 3, 5, 6):
        with rasterio.open(tmp_path / f"masks/{number}.tif") as mask:
            assert (mask.read(1) == model.predict(images[number])).mean() > 0.998


def default_flips(data, home):
    found = inspect_data(data, Options.parse(set={"encoder": "none"}), home, Progress())
    ready = found.task.prepare(Setup(None, found.splits, found.splits[0], home, home), Progress())
    return ready.recipes(found.splits[0].final)[0].defaults()["flips"]


@pytest.mark.parametrize(("corners", "flips"), [((2, 2), "all"), ((1, 2), "horizontal"), ((2, 1), "none")])
def test_images_are_flipped_only_in_ways_that_leave_them_as_likely(tmp_path, corners, flips):
    rng = np.random.default_rng(0)
    for number in range(40):
        top, left = rng.integers(corners) * 16 + rng.integers(6, size=2)
        thing = np.zeros((32, 32), dtype=bool)
        thing[top : top + 10, left : left + 10] = True
        save(rng.integers(255, size=(32, 32), dtype=np.uint8), tmp_path / f"data/images/{number}.png")
        save(thing, tmp_path / f"data/masks/{number}.png")
    assert default_flips(tmp_path / "data", tmp_path) == flips


@pytest.mark.slow
@pytest.mark.parametrize(("name", "flips"), [("camvid", "horizontal"), ("ombria_s2", "all"), ("dubai_aerial", "all")])
def test_street_photos_stay_upright_and_maps_turn(real_data, tmp_path, name, flips):
    assert default_flips(real_data / name, tmp_path) == flips
