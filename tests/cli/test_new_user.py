"""Untidy folders, as a new user would bring them."""

import numpy as np
import pytest

import shoal
from shoal import ShoalError
from shoal.tasks.skeleton.demo import walk


def walks(folder, pattern):
    rng = np.random.default_rng(0)
    for gait in ("normal", "slow"):
        for person, take in np.ndindex(4, 2):
            path = folder / pattern.format(gait=gait, person=person, take=take)
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, walk(gait, rng))
    return folder


def test_folders_with_words_of_their_own_are_paired(data):
    (data / "images").rename(data / "Satellite Images")
    (data / "masks").rename(data / "Flood ground truth")
    assert len(shoal.inspect(data).task.samples) == 10


def test_peoples_folders_within_the_classes_are_subjects(tmp_path):
    found = shoal.inspect(walks(tmp_path, "{gait}/Patient {person}/{take}.npy"))
    subjects, split = np.array(found.task.samples.subjects), found.splits[0]
    assert (len(set(subjects)), set(subjects[split.test]) & set(subjects[split.seen])) == (4, set())
    assert not shoal.inspect(tmp_path, group="none").task.samples.has_subjects


def test_what_goes_unused_is_said(tmp_path):
    (walks(tmp_path, "person{person}/{gait}/{take}.npy") / "person0/walk.bvh").touch()
    notes = " ".join(shoal.inspect(tmp_path, drop="gait").notes)
    for part in ("--drop is not used", "not read: person0/walk.bvh", "such as 'slow', mean nothing"):
        assert part in notes


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (None, "it holds 16 .npy file"),
        ("path,gait\nslow00.npy,slow\n", "needs a column named 'label'"),
        ("path,label\nslow00,slow\n", "such as 'slow00', has no extension"),
    ],
)
def test_data_of_no_known_kind_is_described(tmp_path, manifest, message):
    walks(tmp_path, "{gait}{person}{take}.npy")
    if manifest:
        (tmp_path / "labels.csv").write_text(manifest)
    with pytest.raises(ShoalError, match=message):
        shoal.inspect(tmp_path)


def test_a_manifest_with_a_target_has_its_files_read_unless_it_is_to_be_a_table(tmp_path):
    names = [path.name for path in walks(tmp_path, "{gait}{person}{take}.npy").iterdir()]
    rows = [f"{name},{name[:4]},{np.sin(number)}" for number, name in enumerate(names)]
    (tmp_path / "labels.csv").write_text("\n".join(["path,gait,age", *rows]))
    assert shoal.inspect(tmp_path, target="gait").kind == "skeleton"
    assert "Its files are not read" in " ".join(shoal.inspect(tmp_path, target="gait", kind="table").notes)
