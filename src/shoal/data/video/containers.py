"""Tells whether a clip's file is as long as its container says. FFmpeg reads half a file without complaint."""

from pathlib import Path
from typing import BinaryIO

from shoal.errors import ShoalError

_EBML, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_MOST_PARTS = 1000  # that are looked at; a recording in more fragments than that is made to be cut anywhere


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
