"""Tells when two spellings are one name: of a class, a subject, a category, a column or a file."""

from collections.abc import Iterable
from unicodedata import normalize


def name_key(name: str) -> str:
    """Without letter case, and with one form for each accent: macOS writes "é" as two characters."""
    return normalize("NFC", name.lower())


def one_spelling(cells: Iterable[str]) -> list[str]:
    """Makes "P01" and "p01" one name, under the first spelling."""
    spellings: dict[str, str] = {}
    return [spellings.setdefault(" ".join(name_key(cell).split()), cell) for cell in cells]
