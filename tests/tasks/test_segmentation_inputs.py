"""A model remembers what its images declared, and new ones are converted to that, or refused."""

import json

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.rpc import RPC
from scenes import GRID, QUICK, black_and_white, grid_at, save, saved_in_format_1, scene, write_geotiff

import shoal
from shoal import ShoalError
from shoal.progress import Progress
from shoal.tasks.model import Request

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning", "ignore:Use `@` matmul")

TRAINING = {"descriptions": ["B3", "B8"], "scales": [1e-4] * 2}
TABLE = {10: (200, 180, 90), 20: (0, 0, 220)}
WATER = scene(50)[1]
TRUTH = np.where(WATER, 20, 10).astype(np.uint8)


def counts(seed):
    """Two bands of like range, which only their names tell apart."""
    image, water = scene(seed)
    return (np.where(water[..., None], [2500, 1000], [1000, 2500]) + image[..., :2] % 20 * 10).astype(np.uint16)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("declared")
    for number in range(16):
        mask = np.where(scene(number)[1], 20, 10).astype(np.uint8)
        write_geotiff(home / f"data/images/{number}.tif", counts(number), grid_at(number), declared=TRAINING)
        write_geotiff(home / f"data/masks/{number}.tif", mask, grid_at(number), table=TABLE)
    return shoal.fit(home / "data", out=home / "run", nodata=7, **{**QUICK, "epochs": 20})


@pytest.fixture(scope="module")
def model(run):
    return shoal.load(run)


def predicted(model, image, out, **request):
    model.predict_files([image], out, Progress(), Request(**request))
    return next(out.glob("*.[tp][in][fg]"))


CONVERTED = {
    "other order": (lambda x: x[..., ::-1], {**TRAINING, "descriptions": ["b08", "B03"]}),
    "more bands": (lambda x: x[..., [1, 1, 0]], {"descriptions": ["B2", "B8", "B3"], "scales": [1e-4] * 3}),
    "an offset": (lambda x: x + 1000, {**TRAINING, "offsets": [-0.1] * 2}),
    "another scale": (lambda x: x * 10, {**TRAINING, "scales": [1e-5] * 2}),
    "reflectance": (lambda x: x / np.float32(1e4), {"descriptions": ["B3", "B8"]}),
    "nothing declared": (lambda x: x, {}),
}


@pytest.mark.parametrize("case", CONVERTED)
def test_bands_are_matched_by_name_and_brought_to_the_training_scale(run, model, tmp_path, case):
    change, declared = CONVERTED[case]
    path = write_geotiff(tmp_path / "images/a.tif", change(counts(50)), grid_at(50), declared=declared)
    write_geotiff(tmp_path / "masks/a.tif", TRUTH, grid_at(50))
    np.testing.assert_allclose(model.graph_inputs(path)["pixels"][0], np.moveaxis(counts(50), -1, 0), atol=0.01)
    assert (model.predict(path) == TRUTH).mean() > 0.97
    assert shoal.evaluate(run, tmp_path, quiet=True)["test"]["mean_iou"] > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"declared": {**TRAINING, "descriptions": ["B3", "B11"]}},
            "needs one band named B8, and its bands are B3, B11",
        ),
        ({"transform": GRID * rasterio.Affine.scale(2), "crs": None}, "pixels of 20 map units, and the training"),
        ({"transform": GRID * rasterio.Affine.scale(100)}, "pixels of 1000 m, too far from the training images' 10 m"),
    ],
)
def test_what_cannot_be_converted_is_refused_by_name(run, model, tmp_path, arguments, message):
    path = write_geotiff(tmp_path / "images/a.tif", counts(50), **arguments)
    save(TRUTH, tmp_path / "masks/a.png")
    for use in (
        model.predict,
        lambda _: predicted(model, path, tmp_path / "out"),
        lambda _: shoal.evaluate(run, tmp_path),
    ):
        with pytest.raises(ShoalError, match=rf"a\.tif: .*{message}"):
            use(path)


def test_an_offset_that_only_one_side_declares_is_refused(trained, tmp_path):
    declared = {"scales": [0.004] * 3, "offsets": [-0.1] * 3}
    with pytest.raises(ShoalError, match=r"declares scale 0\.004 and offset -0\.1, and the training images no scale"):
        shoal.load(trained[0]).predict(write_geotiff(tmp_path / "a.tif", scene(0)[0], declared=declared))


@pytest.mark.parametrize(
    ("crs", "side"), [("EPSG:32634", 2.5), ("EPSG:2263", 2.5 / 0.3048), ("EPSG:4326", 2.5 / 111_319)]
)
def test_finer_pixels_are_resampled_and_the_mask_is_on_their_grid(model, tmp_path, crs, side):
    grid = rasterio.Affine(side, 0, 20, 0, -side, 40)
    path = write_geotiff(tmp_path / "a.tif", counts(50).repeat(4, 0).repeat(4, 1), grid, crs, TRAINING)
    np.testing.assert_array_equal(model.graph_inputs(path)["pixels"][0], np.moveaxis(counts(50), -1, 0))
    with rasterio.open(predicted(model, path, tmp_path / "out")) as mask:
        assert (mask.shape, mask.transform) == ((128, 128), grid)
        assert (mask.read(1)[2::4, 2::4] == TRUTH).mean() > 0.97


def test_coarser_pixels_are_enlarged(model, tmp_path):
    path = write_geotiff(tmp_path / "a.tif", counts(50), GRID * rasterio.Affine.scale(2), declared=TRAINING)
    assert model.graph_inputs(path)["pixels"].shape == (1, 2, 64, 64)
    assert (model.predict(path) == TRUTH).mean() > 0.97


@pytest.mark.parametrize(("fill", "nodata"), [(-9999, None), (7, None), (65535, 65535)])
def test_a_fill_is_never_mapped(run, model, tmp_path, fill, nodata):
    pixels = counts(50).astype(np.float32)
    pixels[:3] = fill
    path = write_geotiff(tmp_path / "images/a.tif", pixels, grid_at(50), declared=TRAINING)
    save(TRUTH, tmp_path / "masks/a.png")
    for use in (model.predict, lambda _: shoal.evaluate(run, tmp_path)) if nodata else ():
        with pytest.raises(ShoalError, match="add --nodata 65535"):
            use(path)
    with rasterio.open(predicted(model, path, tmp_path / "out", nodata=nodata)) as mask:
        np.testing.assert_array_equal(mask.read_masks(1) == 0, pixels[..., 0] == fill)
        np.testing.assert_array_equal(mask.read(1), model.predict(pixels, nodata=nodata))
    scored = shoal.evaluate(run, tmp_path, nodata=nodata, quiet=True)["classes"]
    assert sum(scores["pixels"] for scores in scored.values()) == 29 * 32


def test_the_masks_colour_table_reaches_the_prediction(model, tmp_path):
    with rasterio.open(predicted(model, write_geotiff(tmp_path / "a.tif", counts(50)), tmp_path / "map")) as mask:
        assert {value: mask.colormap(1)[value][:3] for value in np.unique(mask.read()).tolist()} == TABLE
    plain = write_geotiff(tmp_path / "b.tif", counts(50), None, None)
    with Image.open(predicted(model, plain, tmp_path / "plain")) as picture:
        assert (np.asarray(picture) == TRUTH).mean() > 0.97
        assert {colour for _, colour in picture.convert("RGB").getcolors()} == set(TABLE.values())


@pytest.mark.parametrize("form", ["colours", "another table", "a class as no data"])
def test_evaluate_reads_the_models_classes_however_they_are_written(run, tmp_path, form):
    write_geotiff(tmp_path / "images/a.tif", counts(50), grid_at(50), declared=TRAINING)
    arguments = {
        "colours": {"pixels": np.array(list(TABLE.values()), np.uint8)[WATER.astype(int)]},
        "another table": {"pixels": 30 - TRUTH, "table": {10: TABLE[20], 20: TABLE[10]}},
        "a class as no data": {"pixels": TRUTH, "nodata": 10},
    }
    write_geotiff(tmp_path / "masks/a.tif", transform=grid_at(50), **arguments[form])
    classes = shoal.evaluate(run, tmp_path, quiet=True)["classes"]
    assert (classes["10"]["pixels"], classes["20"]["pixels"]) == ((~WATER).sum(), WATER.sum())


@pytest.mark.parametrize(("suffix", "world"), [(".png", ".pgw"), (".jpg", ".jgw"), (".JPG", ".wld"), (".tif", ".tfw")])
def test_a_world_file_reaches_the_prediction(trained, tmp_path, suffix, world):
    path = save(scene(50)[0], tmp_path / f"a{suffix}")
    path.with_suffix(world).write_text("10\n0\n0\n-10\n500005\n3999995\n")
    path.with_suffix(".prj").write_text(rasterio.CRS.from_epsg(32634).to_wkt())
    with rasterio.open(predicted(shoal.load(trained[0]), path, tmp_path / "out")) as mask:
        assert (mask.transform, mask.crs.to_epsg()) == (GRID, 32634)
        assert (mask.read(1) == black_and_white(WATER)).mean() > 0.9


def test_rpcs_reach_the_prediction(model, tmp_path):
    terms = [1.0] + [0.0] * 19
    rpcs = RPC(100, 500, 45, 0.1, terms, terms, 16, 16, 7, 0.1, terms, terms, 16, 16, 1, 1)
    path = write_geotiff(tmp_path / "a.tif", counts(50), None, None, rpcs=rpcs)
    with rasterio.open(predicted(model, path, tmp_path / "out")) as mask:
        assert mask.rpcs.to_dict() == rpcs.to_dict()


def test_a_model_that_saved_no_declarations_is_given_stored_values_by_position(tmp_path):
    folder = saved_in_format_1("segmentation", tmp_path) / "run/model"
    assert "declared" not in json.loads((folder / "model.json").read_text())["layout"]
    declared = {"descriptions": ["B8", "B4", "B3"], "scales": [0.01] * 3, "offsets": [-1] * 3}
    path = write_geotiff(tmp_path / "a.tif", scene(0)[0], declared=declared)
    np.testing.assert_array_equal(shoal.load(folder).graph_inputs(path)["pixels"][0], np.moveaxis(scene(0)[0], -1, 0))
