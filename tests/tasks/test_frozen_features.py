"""Masks from a light U-Net on a frozen encoder's cached features."""

import shutil
from functools import partial
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from scenes import scene, write_geotiff, write_set

import shoal
from shoal import ShoalError
from shoal.nets.dinov2 import DinoV2
from shoal.options import Options
from shoal.progress import Progress
from shoal.run.inspection import inspect_data
from shoal.search.contract import Job, Member
from shoal.tasks.contract import Setup
from shoal.tasks.segmentation.encoding import afforded, at_pitch
from shoal.tasks.segmentation.model import SegmentationModel
from shoal.tasks.segmentation.recipes import DINOV2
from shoal.tasks.segmentation.tokens import encoder_of

FROZEN = {"encoder": DINOV2, "pitch": 8}


@pytest.fixture(scope="module")
def run(pretrained, tmp_path_factory):
    home = tmp_path_factory.mktemp("frozen")
    return shoal.fit(write_set(home / "data", 15), out=home / "run", trials=1, epochs=15, set=FROZEN, quiet=True)


def prepared(data, home, **pins):
    found = inspect_data(data, Options.parse(set=pins, trials=1, device="cpu"), home, Progress())
    split = found.splits[0]
    return found.task.prepare(Setup(None, found.splits, split, home, home), Progress()), split


def test_it_learns_and_its_model_needs_no_hub(run, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    image, water = scene(99, 37, 45)
    assert (shoal.load(run).predict(image) == water * 255).mean() > 0.9
    assert run.score > 0.8
    assert not (run.path / "cache").exists()


def test_a_scene_of_many_tiles_has_no_more_errors_at_their_seams(run):
    model = shoal.load(run)
    images, waters = zip(*(scene(number) for number in range(100, 120)), strict=True)
    wrong = model.predict(np.hstack(images)) != np.hstack(waters) * 255
    assert wrong.shape[1] > 2 * model.tile
    assert wrong.reshape(32, 20, 32).mean(axis=(0, 2)).max() < 0.25


@pytest.mark.slow
def test_its_graph_holds_the_encoder(run, tmp_path):
    model, image = shoal.load(folder := shutil.copytree(run.path / "model", tmp_path / "model")), scene(7, 50, 41)[0]
    (answers,) = onnxruntime.InferenceSession(shoal.export(folder)).run(None, model.graph_inputs(image))
    assert (answers[0].argmax(axis=0) * 255 == model.predict(image)).mean() > 0.98


def test_cached_tokens_lie_over_their_pixels_in_every_view_and_no_test_image_has_any(pretrained, tmp_path):
    ready, split = prepared(write_set(tmp_path / "data", 6), tmp_path, **FROZEN, tokens=4)
    trainer, settings = ready.trainer, ready.recipes(split.final)[0].defaults()
    assert {entry.part.item for entry in trainer.tokens.entries} == set(split.final)
    assert len({entry.view for entry in trainer.tokens.entries}) == 2
    unchanged = SimpleNamespace(mean=torch.zeros(1), standardise=lambda raw: raw)
    raw, tokens, labels = trainer._crops(settings, split.final).batch(0, np.random.default_rng(0), unchanged)
    encoder = encoder_of(trainer.tokens.frozen.reading, *trainer.tokens.frozen.state())
    assert torch.cosine_similarity(encoder(raw), tokens, dim=-1).mean(dim=(1, 2, 3)).min() > 0.96
    assert ((raw[:, 2, ::2, ::2] > 110) == labels).float().mean() > 0.9


def test_members_share_one_pass_which_stops_at_the_deepest_block_in_use(pretrained, tmp_path, monkeypatch):
    ready, split = prepared(write_set(tmp_path / "data", 6), tmp_path, **FROZEN, taps="early")
    trainer, settings = ready.trainer, ready.recipes(split.final)[0].defaults()
    members = [Member(settings, trainer.advance(Job(settings, 0, split.folds[:1], "epochs", 1)).checkpoint, 0.5)] * 2
    spec = trainer.model_spec(members, split.final) | trainer.target.spec(split.final)
    model = SegmentationModel(spec, trainer.ensemble(members).state_dict() | ready.tensors(members), "cpu")
    passes, forward = [], DinoV2.forward
    monkeypatch.setattr(DinoV2, "forward", lambda self, x: passes.append(len(self.blocks)) or forward(self, x))
    model.graph().network(torch.zeros(1, 3, 20, 20))
    assert passes == [9]


def test_many_bands_with_holes_work(pretrained, tmp_path):
    image, water = scene(0, 100, 100)
    bands = np.tile(image, 2)[..., :5] * np.float32(40)
    bands[::9, ::9] = np.nan
    write_geotiff(tmp_path / "data/images/a.tif", bands)
    write_geotiff(tmp_path / "data/masks/a.tif", water.astype(np.uint8))
    assert shoal.fit(tmp_path / "data", out=tmp_path / "run", trials=1, epochs=15, set=FROZEN, quiet=True).score > 0.7


def test_a_cap_on_parameters_leaves_the_encoder_out_before_it_runs(pretrained, data, tmp_path, monkeypatch):
    monkeypatch.setattr(DinoV2, "forward", None)
    run = shoal.fit(data, out=tmp_path / "run", trials=1, epochs=1, max_params="4M", quiet=True)
    assert sum(weight.numel() for weight in shoal.load(run).graph().network.parameters()) <= 4e6


@pytest.mark.slow
def test_a_timed_run_says_how_it_looked_and_goes_on_at_the_same_pitch(pretrained, data, tmp_path):
    runs = [shoal.fit(data, out=tmp_path / "run", time=seconds, set={"encoder": DINOV2}) for seconds in (20, 40)]
    assert all("a feature for every 2 x 2 pixels" in " ".join(run.metrics["notes"]) for run in runs)


def test_the_pitch_is_one_value(pretrained, data, tmp_path):
    with pytest.raises(ShoalError, match="takes one value"):
        shoal.fit(data, out=tmp_path / "run", trials=1, set={"pitch": (8, 16)})


def test_more_work_buys_a_finer_pitch_until_the_masks_have_no_use_for_it():
    shapes = [(360, 480)] * 100
    plan = partial(afforded, shapes, lambda encoding: encoding.work(shapes[:20]), tile=None)
    assert [plan(work, fine=True).pitch for work in (1e7, 2e5, 1e5, 4e4)] == [11, 14, 18, 21]
    assert plan(1e7, fine=False).pitch == 14
    assert plan(1e4, fine=True) is None


def test_a_usual_image_is_taken_whole_and_a_scene_in_tiles():
    assert at_pitch(14, [(360, 480)], None).tile >= 480
    assert at_pitch(14, [(5000, 5000)], None).tile == 32 * 14
