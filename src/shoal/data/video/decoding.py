"""Reads evenly spaced frames from a clip or a folder of frames, upright, at a cost that its length hardly moves."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from shoal.data.folders import natural_order
from shoal.data.segmentation.formats import PICTURE_FORMATS
from shoal.data.sequences import USUAL_RATE
from shoal.errors import BadFile, ShoalError
from shoal.limits import FRAME_PIXELS, FRAMES

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

Picture = NDArray[np.uint8]  # (height, width, 3)
Packet = tuple[int | None, int | None, bool]  # when it is shown, when it is decoded, and whether it is a keyframe

CLIP_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".webm", ".mkv")
FRAME_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
WORTH_SEEKING = 16  # frames that a seek must skip
# A playlist with a clip's extension must not make FFmpeg open other files or addresses.
_ONLY_THIS_FILE = {"format_whitelist": "mov,avi,matroska", "protocol_whitelist": "file"}
_EBML, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_MOST_PARTS = 1000  # that are looked at; a recording in more fragments than that is made to be cut anywhere


@dataclass(frozen=True)
class Footage:
    frames: Sequence[Picture]  # evenly spaced in time
    rate: float  # of these frames, a second
    length: int  # frames in the whole clip


def is_clip(path: Path) -> bool:
    return bool(_frame_files(path)) if path.is_dir() else path.suffix.lower() in CLIP_SUFFIXES


def read_footage(path: Path, name: str, count: int, side: int) -> Footage:
    """Up to `count` frames from the first to the last, whose shorter side is at most `side` pixels."""
    with _decoding(path, name):
        frames, rate, length = (_read_folder if path.is_dir() else _read_clip)(path, count, side)
        return Footage(list(frames), rate, length)


def every_frame(path: Path, name: str, side: int) -> tuple[float, Iterator[Picture]]:
    """The frames a second, and the frames, each of which is decoded when it is asked for."""
    with _decoding(path, name):
        frames, rate, _ = (_read_folder if path.is_dir() else _read_clip)(path, FRAMES.most, side)

    def decoded() -> Iterator[Picture]:
        with _decoding(path, name):
            yield from frames

    return rate, decoded()


@contextmanager
def _decoding(path: Path, name: str) -> Iterator[None]:
    if not (path.is_file() or path.is_dir()):
        raise BadFile(f"{name}: no such file")
    if not is_clip(path):
        raise BadFile(f"{name}: not a folder of frames, nor one of {', '.join(CLIP_SUFFIXES)}")
    try:
        yield
    except ShoalError as error:
        raise BadFile(f"{name}: {error}") from None
    except Exception as error:  # FFmpeg and Pillow have error classes of their own
        raise BadFile(f"{name}: can't be decoded ({getattr(error, 'strerror', None) or error})") from None


def footage_of_array(given: Any, count: int, side: int) -> Footage:
    frames = np.asarray(given)
    if frames.ndim != 4 or frames.shape[-1] != 3 or frames.dtype != np.uint8 or 0 in frames.shape:
        raise BadFile(f"the array: expected uint8 (frames, height, width, 3), and found {frames.dtype} {frames.shape}")
    chosen, rate = _evenly(np.arange(len(frames)) / USUAL_RATE, count)
    size = _size(frames.shape[2], frames.shape[1], side)
    return Footage([np.asarray(Image.fromarray(frames[index]).resize(size)) for index in chosen], rate, len(frames))


def _read_folder(folder: Path, count: int, side: int) -> tuple[Iterator[Picture], float, int]:
    files = sorted(_frame_files(folder), key=lambda file: natural_order(file.name))
    chosen, rate = _evenly(np.arange(len(files)) / USUAL_RATE, count)

    def frames() -> Iterator[Picture]:
        size = None
        for index in chosen:
            with Image.open(files[index], formats=[*PICTURE_FORMATS, "TIFF"]) as image:
                FRAME_PIXELS.check(image.width * image.height)
                upright = _in_bytes(ImageOps.exif_transpose(image), files[index].name).convert("RGB")
            yield np.asarray(upright.resize(size := size or _size(*upright.size, side)))

    return frames(), rate, len(files)


def _in_bytes(image: Image.Image, name: str) -> Image.Image:
    """Pillow's own conversion clips deeper frames at 255, which leaves them white."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.asarray(image)
    white = 1 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        found = f"{values.min():g} to {values.max():g}"
        raise ShoalError(f"{name} runs from {found}, and not from 0 to {white}; save the frames with 8 or 16 bits")
    return Image.fromarray((values * (255 / white)).round().astype(np.uint8))


def _frame_files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("[!.]*") if path.suffix.lower() in FRAME_SUFFIXES]


def _read_clip(path: Path, count: int, side: int) -> tuple[Iterator[Picture], float, int]:
    """The packets' own times are read first, without decoding: a header's count and rate are often wrong."""
    from av.video.reformatter import VideoReformatter

    refuse_if_cut_short(path)
    with _opened(path) as container:
        track, packets = _main_track(container)
        stream = container.streams.video[track]
        tick, aspect = float(stream.time_base or 1), float(stream.sample_aspect_ratio or 1)
        FRAME_PIXELS.check(stream.cctx.width * stream.cctx.height * max(1.0, aspect))
        timed = "avi" not in container.format.name and all(pts is not None for pts, _, _ in packets)
    # AVI keeps only the order of decoding, so its frames are counted from the start.
    stamps = np.sort([(pts if timed else dts) or 0 for pts, dts, _ in packets])
    chosen, rate = _evenly(stamps * tick, count)
    keys = np.searchsorted(stamps, sorted(pts or 0 for pts, _, is_key in packets if is_key and timed))

    def frames() -> Iterator[Picture]:
        scaler, size = VideoReformatter(), None
        with _opened(path) as container:
            for frame in _decoded(container, track, chosen, stamps if timed else None, keys):
                size = size or _size(frame.width * aspect, frame.height, side)
                picture = scaler.reformat(frame, *size, format="rgb24", interpolation="AREA", threads=1).to_ndarray()
                yield _upright(picture, frame).astype(np.uint8, order="C")

    return frames(), rate, len(stamps)


def _main_track(container: InputContainer) -> tuple[int, list[Packet]]:
    """Its place among the video tracks, and its packets. It is the first that is no cover and no row of thumbnails."""
    streams = container.streams.video
    tracks: dict[int, list[Packet]] = defaultdict(list)
    shown = (packet for packet in container.demux(*streams) if packet.size and not packet.is_discard)
    for packet in shown:
        packets = tracks[packet.stream_index]
        packets.append((packet.pts, packet.dts, packet.is_keyframe))
        if len(packets) > FRAMES.most:
            FRAMES.check(max(len(packets), container.streams[packet.stream_index].frames))
    if not tracks:
        raise ValueError("it has no frames")
    longest = max(map(len, tracks.values()))
    track = next(place for place, stream in enumerate(streams) if len(tracks[stream.index]) > longest / 4)
    return track, tracks[streams[track].index]


def _upright(picture: NDArray[Any], frame: VideoFrame) -> NDArray[Any]:
    """By the display matrix, (x, y) -> (a x + c y, b x + d y). PyAV's `rotation` takes a mirror for a half turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return picture
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    turned, across, down = (picture.swapaxes(0, 1), c, b) if abs(b) > abs(a) else (picture, a, d)
    return turned[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


def _opened(path: Path) -> InputContainer:
    import av

    container = av.open(path, container_options=_ONLY_THIS_FILE)  # a Path, unlike a string, is never a URL
    if not container.streams.video:
        container.close()
        raise ValueError("it has no picture")
    return container


def _decoded(
    container: InputContainer, track: int, wanted: NDArray[Any], stamps: NDArray[Any] | None, keys: NDArray[Any]
) -> Iterator[VideoFrame]:
    """The frames with these numbers. `keys` are the numbers of the keyframes that can be sought."""
    stream = container.streams.video[track]
    stream.cctx.options = {"max_pixels": str(FRAME_PIXELS.most)}  # a header may understate them
    stream.cctx.thread_count = 1  # clips are read side by side
    frames, frame, number = container.decode(stream), None, -1
    for goal in wanted:
        key = keys[place - 1] if (place := np.searchsorted(keys, goal, side="right")) else -1
        if stamps is not None and key > number + WORTH_SEEKING:
            container.seek(int(stamps[key]), stream=stream)
            frames = container.decode(stream)
        while number < goal and (following := next(frames, None)) is not None:
            frame = following
            number = number + 1 if stamps is None else int(np.searchsorted(stamps, frame.pts or 0))
        if frame is None:
            raise ValueError("no frame of it decodes")
        yield frame


def _evenly(seconds: NDArray[Any], count: int) -> tuple[NDArray[np.intp], float]:
    """The numbers of the frames that are on screen at evenly spaced times, and how many of those times a second has."""
    span = seconds[-1] - seconds[0]
    if span <= 0:
        return np.zeros(1, dtype=np.intp), USUAL_RATE
    steps = np.diff(seconds)
    if np.ptp(steps) < 0.0021:  # a constant rate, which some containers round to milliseconds
        places = np.arange(len(seconds))
    else:  # in ticks of the highest rate that the clip holds for some time
        short = np.quantile(steps[steps > 0], 0.25, method="lower")
        places = np.round((seconds - seconds[0]) / steps[np.abs(steps - short) < 0.2 * short].mean())
    wanted = np.linspace(0, places[-1], min(count, int(places[-1]) + 1)).round()
    return np.searchsorted(places, wanted, side="right") - 1, float((len(wanted) - 1) / span)


def _size(width: float, height: float, side: int) -> tuple[int, int]:
    scale = min(1.0, side / min(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def refuse_if_cut_short(path: Path) -> None:
    """By its size in bytes, since a header's count of frames is often wrong in a file that is whole."""
    size = path.stat().st_size
    with path.open("rb") as file:
        declared = _declared_size(file)
    if declared > size:
        raise ShoalError(f"is cut short: it has {size:,} of its {declared:,} bytes. Copy or download it again")


def _declared_size(file: BinaryIO) -> int:
    start = file.read(8)
    length_of = _riff_chunk if start[:4] == b"RIFF" else _ebml_element if start[:4] == _EBML else _iso_box
    end = 0
    for _ in range(_MOST_PARTS):
        file.seek(end)
        head = file.read(16)
        length = length_of(head) if len(head) == 16 else 0
        end += length
        if not length or end >= 2**62:
            break
    return end


def _riff_chunk(head: bytes) -> int:
    """Of AVI. Here and below, 0 is for what is no such part, or was streamed and has no length."""
    length = int.from_bytes(head[4:8], "little")
    return 8 + length if head[:4] == b"RIFF" and 0 < length < 2**32 - 1 else 0


def _ebml_element(head: bytes) -> int:
    """Of Matroska and WebM. A length's first set bit says how wide it is, and all ones mean unknown (RFC 8794)."""
    width = 9 - head[4].bit_length()
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(head[4 : 4 + width], "big") & unknown
    return 4 + width + length if head[:4] in (_EBML, _SEGMENT) and length != unknown else 0


def _iso_box(head: bytes) -> int:
    """Of MP4 and MOV."""
    if head[4:8] not in (b"ftyp", b"moov", b"mdat", b"moof", b"free", b"wide", b"skip", b"uuid"):
        return 0
    length = int.from_bytes(head[:4], "big")
    return int.from_bytes(head[8:16], "big") if length == 1 else length
