"""Tells when two spellings are one name: of a class, a subject, a category, a column or a file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from unicodedata import normalize

MISSING = (
    *("", "na", "n/a", "nan", "nat", "<na>", "null", "?", "-", "--", "\u2013", "\u2014", "."),
    *("#div/0!", "#n/a", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
REGULAR = 0.15  # of the cells that spell a code in any case, from which one spelling is no slip
_SHORT_WORDS = frozenset({"m", "f", "w", "y", "n", "t", "l", "r", "x", "no", "ok", "on", "up", "ja", "si", "us", "uk"})


def name_key(name: str) -> str:
    """Without letter case, and with one form for each accent: macOS writes "é" as two characters."""
    return normalize("NFC", name.lower())


def one_spelling(cells: Iterable[str]) -> list[str]:
    """Makes "P01" and "p01" one name, under the first spelling."""
    spellings: dict[str, str] = {}
    return [spellings.setdefault(_spaced(name_key(cell)), cell) for cell in cells]


def class_names(cells: Sequence[str]) -> list[str]:
    """One spelling for each class or category."""
    names = spellings_of(Counter(cells))
    return [names[cell] for cell in cells]


def spellings_of(counts: Mapping[str, int]) -> dict[str, str]:
    """The name that each spelling stands for. Letter case counts only where `case_matters`."""
    if case_matters(counts):
        return {cell: _spaced(normalize("NFC", cell)) for cell in counts}
    return dict(zip(counts, one_spelling(counts), strict=True))


def case_matters(counts: Mapping[str, int]) -> bool:
    """Whether these are codes that use it, as the genotypes AA and Aa do, and not words that were typed unevenly."""
    alike: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for cell, count in counts.items():
        if len(cell) <= 8 and name_key(cell) not in _SHORT_WORDS and name_key(cell) not in MISSING:
            alike[name_key(cell)][normalize("NFC", cell)] += count
    for key, spellings in alike.items():
        regular = [cell for cell, count in spellings.items() if count >= max(2, REGULAR * spellings.total())]
        is_code = (len(key) <= 2 and key.isalpha()) or re.fullmatch(r"(([a-z])\2)+|([a-z])/\3", key)
        is_word = all(cell in (cell.lower(), cell.upper(), cell.title(), cell.capitalize()) for cell in regular)
        if len(regular) > 1 and (is_code or (not is_word and len(key) <= 4)):
            return True
    return False


def places_among(names: Sequence[str], known: Sequence[str]) -> list[int]:
    """Each name's place among the known ones, or -1. Another letter case will do, unless known ones differ by it."""
    exact = {_spaced(normalize("NFC", name)): place for place, name in enumerate(known)}
    loose = {name_key(name): place for name, place in exact.items()}
    if len(loose) < len(exact):
        return [exact.get(_spaced(normalize("NFC", name)), -1) for name in names]
    return [loose.get(_spaced(name_key(name)), -1) for name in names]


def missing_marks(cells: Iterable[str]) -> set[str]:
    """Which of a column's distinct cells mean that there is no value. Among signs "-" is one, and "NA" among codes."""
    distinct = set(cells)
    marks = {cell for cell in distinct if cell.lower() in MISSING}
    others = distinct - marks
    if any(set(cell) == {"+"} for cell in others):
        marks -= {"-", "--", "\u2013", "\u2014"}
    if others and all(re.fullmatch("[A-Z]{2}", cell) for cell in others) and not others & {"NO", "OK", "AA"}:
        marks -= {"NA"}
    if others and all(re.fullmatch("[A-Z][a-z]?", cell) for cell in others):  # the elements
        marks -= {"Na"}
    return marks


def _spaced(name: str) -> str:
    return " ".join(name.split())
