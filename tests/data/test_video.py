import tracemalloc
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from shoal.data.video.decoding import Footage, read_footage
from shoal.data.video.motion import Motion
from shoal.data.video.signer import HANDS, PERSON, legs_seen
from shoal.errors import BadFile
from shoal.tasks.video.model import clip_from
from shoal.tasks.video.recipes import landmark_recipes

CODECS = {"mp4": "libx264", "mov": "libx264", "mkv": "libx264", "avi": "libx264", "webm": "libvpx"}


def picture(number):
    """Shows its number in binary stripes, above a mark in its lower left corner."""
    frame = np.zeros((32, 128, 3), np.uint8)
    frame[:16] = np.repeat([255 * (number >> bit & 1) for bit in range(16)], 8)[:, None]
    frame[16:, :16] = 255
    return frame


def numbers(footage):
    assert all(frame.shape == (32, 128, 3) and frame[24, 8, 0] > 200 for frame in footage.frames)
    return [int((frame[8, 4::8, 0] > 128) @ 2 ** np.arange(16)) for frame in footage.frames]


def write(path, shown, turns=0, mirror=False):
    """Frame n starts at n / 30 s, and stays until the next."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(CODECS[path.suffix[1:]], rate=30, options={"g": "25", "preset": "veryfast"})
        stream.cctx.height, stream.cctx.width = np.rot90(picture(0), turns).shape[:2]
        if turns or mirror:
            stream.set_display_rotation(90 * turns, hflip=mirror)
        for number in shown:
            stored = np.rot90(picture(number)[:, :: -1 if mirror else 1], -turns)
            frame = av.VideoFrame.from_ndarray(stored.copy(), format="rgb24")
            frame.pts, frame.time_base = number, Fraction(1, 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("suffix", CODECS)
@pytest.mark.parametrize("length", [1, 3, 301])
def test_every_container_gives_the_same_evenly_spaced_frames(tmp_path, suffix, length):
    footage = read_footage(write(tmp_path / f"a:b.{suffix}", range(length)), "a", 4, 99)
    assert numbers(footage) == ([0, 100, 200, 300] if length > 3 else list(range(length)))
    assert (footage.length, footage.rate) == (length, pytest.approx(0.3 if length > 3 else 30, rel=0.02))


def test_a_folder_of_frames_is_read_in_natural_order(tmp_path):
    for number in range(13):
        Image.fromarray(picture(number)).save(tmp_path / f"frame{number}.PNG")
    (tmp_path / "._frame0.png").write_bytes(b"junk")
    assert numbers(read_footage(tmp_path, "a", 4, 99)) == [0, 4, 8, 12]


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_a_clip_tagged_as_rotated_or_mirrored_is_read_as_it_is_shown(tmp_path, turns, mirror):
    assert numbers(read_footage(write(tmp_path / "a.mp4", range(7), turns, mirror), "a", 3, 99)) == [0, 3, 6]


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_variable_frame_rate_is_sampled_by_time(tmp_path, suffix):
    shown = [*range(0, 30, 5), *range(30, 61)]
    assert numbers(read_footage(write(tmp_path / f"a.{suffix}", shown), "a", 5, 99)) == [0, 15, 30, 45, 60]


def test_neither_a_tag_that_is_not_utf8_nor_a_name_like_an_address_matters(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    content = write(tmp_path / "a.mp4", range(7)).read_bytes()
    assert b"Lavf" in content
    Path("take:1 100%d.mp4").write_bytes(content.replace(b"Lavf", b"caf\xe9"))
    assert numbers(read_footage(Path("take:1 100%d.mp4"), "a", 3, 99)) == [0, 3, 6]


def test_a_wrong_frame_count_in_the_header_changes_nothing(tmp_path):
    content = bytearray(write(tmp_path / "a.avi", range(31)).read_bytes())
    for chunk, offset in ((b"avih", 24), (b"strh", 40)):
        at = content.index(chunk) + offset
        content[at : at + 4] = (500).to_bytes(4, "little")
    (tmp_path / "a.avi").write_bytes(content)
    with av.open(str(tmp_path / "a.avi")) as container:
        assert container.streams.video[0].frames == 500
    assert numbers(read_footage(tmp_path / "a.avi", "a", 4, 99)) == [0, 10, 20, 30]


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_frames_of_16_bits_keep_their_shades(tmp_path, suffix):
    shades = np.arange(256, dtype=np.uint16).reshape(16, 16)
    Image.fromarray(shades * 257).save(tmp_path / f"1.{suffix}")
    np.testing.assert_array_equal(read_footage(tmp_path, "a", 4, 99).frames[0][..., 1], shades)


@pytest.mark.parametrize("suffix", CODECS)
def test_half_a_clip_is_refused_and_bytes_behind_a_whole_one_are_not(tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix}", range(91))
    content = path.read_bytes()
    path.write_bytes(content + b"a camera's own trailer")
    assert numbers(read_footage(path, "a", 4, 99)) == [0, 30, 60, 90]
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(BadFile, match=f"a: is cut short: it has {len(content) // 2:,} of its"):
        read_footage(path, "a", 4, 99)


@pytest.mark.parametrize("suffix", ["mov", "mkv"])
def test_a_thumbnail_track_before_the_video_is_passed_over(tmp_path, suffix):
    with av.open(str(tmp_path / f"a.{suffix}"), "w") as container:
        streams = [container.add_stream("libx264", rate=30, width=128, height=32) for _ in range(2)]
        for stream, shown in zip(streams, ([99], range(31)), strict=True):
            for number in shown:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture(number), format="rgb24")))
            container.mux(stream.encode())
    assert numbers(read_footage(tmp_path / f"a.{suffix}", "a", 4, 99)) == [0, 10, 20, 30]


@pytest.mark.slow
def test_a_long_clip_takes_about_the_memory_of_a_short_one(tmp_path):
    peaks = []
    for length in (200, 20_000):
        path = write(tmp_path / f"{length}.mp4", range(length))
        tracemalloc.start()
        assert numbers(read_footage(path, "a", 16, 99)) == np.linspace(0, length - 1, 16).round().tolist()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 20_000 * picture(0).nbytes / 50


@pytest.mark.parametrize("content", [b"", b"not a video", b"ffconcat version 1.0\nfile real.mp4\n"])
def test_what_is_no_video_is_named_and_a_playlist_is_not_followed(tmp_path, content):
    write(tmp_path / "real.mp4", range(3))
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(BadFile, match=r"its/name: can't be decoded"):
        read_footage(tmp_path / "a.mp4", "its/name", 4, 99)


def test_frames_and_pixels_go_where_the_motion_is():
    frames = np.zeros((30, 96, 192, 3), np.uint8)
    for number, frame in enumerate(frames):
        frame[40:56, 130 + 2 * np.clip(number - 10, 0, 10) :][:, :16] = 255
    frames[-1] = 99  # a cut
    motion = Motion(Footage(list(frames), 30.0, 30))
    assert [frame[48, :, 0].argmax() for frame in motion.busiest(3).frames] == [130, 140, 150]
    assert motion.busiest(3).rate == pytest.approx(6)
    assert motion.box() == pytest.approx((119, 19, 177, 77), abs=3)
    assert len(Motion(Footage(list(frames[:5]), 30.0, 5)).busiest(9).frames) == 5  # nothing moves


def test_a_lost_hand_keeps_its_shape_and_follows_the_wrist():
    joints = np.random.default_rng(0).uniform(0, 200, (1, 75, 3)).repeat(5, axis=0)
    joints[:, 11], joints[:, 12] = (150, 100, 7), (50, 100, 9)
    joints[0], joints[:, 33:54], joints[2, 54:], joints[2, 16] = np.nan, np.nan, np.nan, (300, 100, 5)
    frames = clip_from({"joints": joints, "rate": 10}, {}).frames
    right = frames[:, HANDS[1]]
    assert (len(frames), np.isfinite(frames).all()) == (4, True)
    np.testing.assert_allclose(right[1, 0], (2, 0, 0))
    np.testing.assert_allclose(right[1] - right[1, 0], right[0] - right[0, 0], atol=1e-6)
    assert clip_from({"joints": joints[:1], "rate": 10}, {}) is None


def test_legs_in_view_are_kept_from_any_side_and_are_not_mirrored():
    rng, reading = np.random.default_rng(0), {"whole": True}
    joints = np.full((6, 75, 3), np.nan)
    joints[:, :33] = rng.uniform(20, 80, (33, 3))
    joints[:, 12] = joints[:, 11]  # from the side, the shoulders hide each other
    limping = joints.copy()
    limping[3:, 27, 1] -= 15
    assert legs_seen({"joints": joints, "size": np.array([100, 100])}).all()
    assert not legs_seen({"joints": joints, "size": np.array([100, 20])}).any()
    first, second = (clip_from({"joints": one, "rate": 10}, reading).frames for one in (joints, limping))
    assert PERSON.joints[np.abs(first - second).sum(axis=(0, 2)).argmax()] == "left_ankle"
    assert np.abs(first).max() < 1
    assert not any(recipe.defaults()["either_hand"] for recipe in landmark_recipes({}, whole=True))
