"""Channels over time, as people save them."""

import numpy as np
import pandas as pd
import pytest

import shoal
from shoal import ShoalError
from shoal.data.series.channels import Channels
from shoal.data.series.formats import read_series

VALUES = np.column_stack([np.arange(10) / 4 + 0.5, np.arange(10) ** 2 - 3.5])
CHANNELS = Channels(["knee_angle_l", "knee_angle_r"], True)


def table(header="time,knee_angle_l,knee_angle_r", row="{t},{a},{b}", above=""):
    rows = [row.format(t=n / 50, ms=20 * n, n=n, a=a, b=b) for n, (a, b) in enumerate(VALUES)]
    return above + "\n".join([header, *rows]) + "\n"


TEXTS = {
    "plain.csv": table(),
    "european.csv": table().replace(",", ";").replace(".", ","),
    "reordered.tsv": table("Knee Angle R\tTime (ms)\tKNEE-ANGLE-L\tother", "{b}\t{ms}\t{a}\t7"),
    "titled.csv": table("frame,knee_angle_l,knee_angle_r,label", "{n},{a},{b},1", "Walk 3\nSampling rate: 50 Hz\n\n"),
    "clock.csv": table(row="10:41:00.{ms:03},{a},{b}") + "\n\n",
    "opensim.mot": table(above="Coordinates\nnRows=10\ninDegrees=yes\nendheader\n").replace(",", "\t"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_every_form_gives_the_same_series(tmp_path, name):
    (tmp_path / name).write_text(TEXTS[name])
    recording = read_series(tmp_path / name, name)
    np.testing.assert_allclose(CHANNELS.values(recording, name), VALUES)
    assert recording.rate == 50 and "label" not in recording.names


def test_bare_numbers_in_either_order_give_it_too(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    np.save(tmp_path / "b.npy", VALUES.T)
    np.savetxt(tmp_path / "c.csv", VALUES, delimiter=",")
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(CHANNELS.values(read_series(path, ""), ""), VALUES)


def test_radians_become_degrees(tmp_path):
    (tmp_path / "a.mot").write_text(TEXTS["opensim.mot"].replace("=yes", "=no"))
    np.testing.assert_allclose(read_series(tmp_path / "a.mot", "").values[..., 0], np.degrees(VALUES))


def test_skipped_times_and_empty_cells_are_bridged(tmp_path):
    lines = table().replace("1.25,", ",").splitlines()
    (tmp_path / "a.csv").write_text("\n".join(lines[:6] + lines[8:]))
    np.testing.assert_allclose(CHANNELS.values(read_series(tmp_path / "a.csv", ""), "")[:, 0], VALUES[:, 0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table().replace("1.25", "oops"), "row 5: 'knee_angle_l' is 'oops'"),
        (table("time,knee_angle_l,hip"), r"lacks the channel\(s\) knee_angle_r"),
        (table(row="{t},{a},"), "no value for knee_angle_r"),
        (table("time,knee_angle_l,Knee angle L"), "two columns named"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(ShoalError, match=f"a.csv: .*{message}"):
        CHANNELS.values(read_series(tmp_path / "a.csv", "a.csv"), "a.csv")


def tones(count, seed):
    """Of unequal length. Only their size tells 1 from 2, and only their pitch tells 3."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % 3 + 1
    times = [np.arange(rng.integers(40, 70)) for _ in labels]
    waves = [
        (3 if y == 2 else 1) * np.sin(t * (0.9 if y == 3 else 0.4) + rng.uniform(0, 7))
        for y, t in zip(labels, times, strict=True)
    ]
    return [np.stack([wave, 0 * wave]) + rng.normal(0, 0.2, (2, len(wave))) for wave in waves], labels


def test_arrays_go_in_as_in_aeon_and_size_and_rate_are_kept(tmp_path):
    run = shoal.fit(*tones(60, 0), out=tmp_path / "run", rate=20, trials=1, quiet=True)
    model, (cases, labels) = shoal.load(run), tones(12, 1)
    np.testing.assert_array_equal(model.predict(cases), labels)
    np.testing.assert_array_equal(model.predict(np.stack([case[:, :40] for case in cases])), labels)
    assert model.predict(cases[0][:, ::2], rate=10) == 1 != model.predict(cases[0][:, ::2])
    assert model.predict(pd.DataFrame({"time": np.arange(40) / 20, "a": cases[1][0, :40], "b": cases[1][1, :40]})) == 2
    assert shoal.evaluate(run, cases, labels, quiet=True)["test"]["accuracy"] == 1


def test_an_archive_keeps_its_own_split(tmp_path):
    for seed, half in enumerate(("TRAIN", "TEST")):
        cases = [
            ":".join([*(",".join(map(str, row)) for row in case), str(y)])
            for case, y in zip(*tones(15, seed), strict=True)
        ]
        text = "# tones\n@problemName Tones\n@classLabel true 1 2 3\n@data\n" + "\n".join(cases)
        (tmp_path / f"Tones_{half}.ts").write_text(text.replace(",", ",?,", 1))
    found = shoal.inspect(tmp_path)
    assert (found.kind, found.task.target.classes) == ("series", ["1", "2", "3"])
    assert all(found.task.samples.names[index].startswith("Tones_TEST.ts:") for index in found.splits[0].test)
