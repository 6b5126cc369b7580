"""Reads a table as people save it: the rows under its header, in parts, and each cell with the type that it has."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from shoal.data.delimited import TOP_ROWS, BareNumbers, Delimited, read_text, too_long
from shoal.data.names import name_key
from shoal.data.workbooks import Worksheet, read_worksheet
from shoal.errors import ShoalError, unknown
from shoal.limits import COLUMNS, PARQUET_CELLS

__all__ = [
    "SUFFIXES",
    "TEXT",
    "column_key",
    "read_cells",
    "read_parts",
    "read_table",
    "read_text",
    "table_of_frame",
    "text_of",
]

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", *WORKBOOKS)
TEXT = pd.StringDtype("pyarrow")
PARQUET_PART = 4_000_000  # cells


def column_key(name: object) -> str:
    """A column's name without what people vary: letter case, spaces and hyphens."""
    return "_".join(name_key(str(name)).replace("-", " ").replace("_", " ").split())


def text_of(column: pd.Series) -> pd.Series:
    """Stripped, and empty where missing. Whole numbers have no decimals, though a gap among them makes them floats."""
    if (
        pd.api.types.is_float_dtype(column)
        and ((known := column.dropna()) % 1 == 0).all()
        and (known.abs() < 2**53).all()
    ):
        column = column.astype("Int64")
    return column.astype(TEXT).fillna("").str.strip()


def read_parts(
    path: Path, expected: Collection[str] = (), sheet: str | None = None, bare: BareNumbers | None = None
) -> Iterator[pd.DataFrame]:
    """The rows under the header, by their number in the file. A text file gives text, but for its `bare` numbers.

    A row that holds one of the `expected` column keys is the header, whatever stands above it. Each part's `attrs`
    hold `is_typed_by_hand`, unless it is Parquet; a text file's `separator`; and the `sheet`, if there are several.
    """
    with _as_a_table(path):
        if path.suffix.lower() in WORKBOOKS:
            yield _workbook_part(path, expected, sheet)
        elif sheet is not None:
            raise ShoalError(f"--sheet {sheet} names a worksheet, and {path} is no workbook.")
        elif path.suffix.lower() == ".parquet":
            yield from _parquet_parts(path)
        else:
            yield from _delimited_parts(path, expected, bare)


def read_table(path: Path, expected: Collection[str] = ()) -> pd.DataFrame:
    """All its rows that are not empty."""
    table = pd.concat(read_parts(path, expected))
    table = table[~empty_rows(table)]
    if table.empty:
        raise ShoalError(f"{path} has no rows under its header.")
    return table


def read_cells(path: Path, expected: Collection[str] = ()) -> NDArray[np.object_]:
    """A text file's stripped cells, from the header on."""
    with _as_a_table(path):
        file = Delimited.sniffed(path)
        header = _header_row(file.top, expected)
        parts = (np.column_stack(cells.columns)[numbers > header] for numbers, cells in file.parts())
        return np.concatenate(list(parts))


def table_of_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Rows are numbered from 0. An index that has a name is a column."""
    table = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    table.attrs = {}
    return table.set_axis([str(name).strip() for name in table.columns], axis=1)


def empty_rows(table: pd.DataFrame) -> NDArray[np.bool_]:
    empty = np.ones(len(table), dtype=bool)
    for place in range(table.shape[1]):
        if not empty.any():
            break
        cells = table.iloc[:, place]
        empty &= (cells.isna() if cells.dtype == float else cells.isna() | cells.isin([""])).to_numpy(dtype=bool)
    return empty


@contextmanager
def _as_a_table(path: Path) -> Iterator[None]:
    try:
        yield
    except ShoalError:
        raise
    except Exception as error:  # each parser has error classes of its own
        raise ShoalError(f"{path} can't be read as a table: {str(error).strip()}") from None


def _parquet_parts(path: Path) -> Iterator[pd.DataFrame]:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        columns, done = file.metadata.num_columns, 0
        COLUMNS.check(columns, path)
        PARQUET_CELLS.check(file.metadata.num_rows * columns, path)
        described = file.schema_arrow.pandas_metadata or {}
        categories = [one["name"] for one in described.get("columns", []) if one["pandas_type"] == "categorical"]
        for batch in file.iter_batches(1 + PARQUET_PART // max(1, columns)):
            frame = batch.to_pandas()
            part = table_of_frame(frame.astype({name: "category" for name in categories if name in frame}))
            part.index += done
            done += len(part)
            yield part


def _workbook_part(path: Path, expected: Collection[str], sheet: str | None) -> pd.DataFrame:
    def choose(tops: dict[str, Callable[[int], NDArray[np.object_]]]) -> str:
        """By default, the first sheet that shows an expected name."""

        def promise(name: str) -> tuple[bool, bool]:
            top = tops[name](TOP_ROWS)
            return any(column_key(cell) in expected for cell in top.ravel()), top.size > 0

        named = [name for name in tops if sheet is None or column_key(name) == column_key(sheet)]
        if not named:
            raise unknown(f"--sheet of {path}:", sheet, tops)
        return max(named, key=promise) if len(named) > 1 else named[0]

    worksheet = read_worksheet(path, choose)
    if worksheet.cells.size == 0:
        raise ShoalError(f"{path} is empty.")
    header, names = _worksheet_header(worksheet, expected)
    part = pd.DataFrame(worksheet.cells[header + 1 :], range(header + 2, len(worksheet.cells) + 1), names, dtype=object)
    part.attrs = {"is_typed_by_hand": True} | ({} if worksheet.is_only else {"sheet": worksheet.name})
    return part


def _worksheet_header(worksheet: Worksheet, expected: Collection[str]) -> tuple[int, list[str]]:
    """Its last row, and the names. Names that are merged down make it several rows deep, and the lowest name counts."""
    top = worksheet.cells[:TOP_ROWS].astype(str).tolist()
    first = _header_row(top, expected)
    last = min(len(top) - 1, max([first, *(end for start, end in worksheet.merged_rows if start == first)]))
    return last, [next(filter(None, reversed(cells)), "") for cells in zip(*top[first : last + 1], strict=True)]


def _delimited_parts(path: Path, expected: Collection[str], bare: BareNumbers | None) -> Iterator[pd.DataFrame]:
    file = Delimited.sniffed(path)
    header = _header_row(file.top, expected)
    names = ["", *file.top[header]] if _has_row_names(file, header) else list(file.top[header])
    for numbers, cells in file.parts(bare):
        first = np.searchsorted(numbers, header + 1, side="right")
        part = (
            cells.slice(first)
            .to_pandas(types_mapper={pa.large_string(): TEXT}.get, split_blocks=True, use_threads=False)
            .set_axis(numbers[first:])
        )
        if not (fits := empty_rows(part.iloc[:, len(names) :])).all():
            raise too_long(path, part.index[fits.argmin()], len(names), file.separator)
        part = part.iloc[:, : len(names)].set_axis(names, axis=1)
        part.attrs = {"is_typed_by_hand": True, "separator": file.separator}
        yield part


def _has_row_names(file: Delimited, header: int) -> bool:
    """R writes them with no header cell. Between commas they must be quoted, or it may be a decimal comma."""
    rows = [row for row in file.top[header + 1 :] if any(row)]
    is_one_more = all(len(row) == len(file.top[header]) + 1 for row in rows) and any(row[-1] for row in rows)
    is_plain = file.separator in "\t;|" or f'\n"{rows[0][0]}"' in file.start if rows else False
    return is_one_more and is_plain and len({row[0] for row in rows}) == len(rows)


def _header_row(rows: Sequence[Sequence[Any]], expected: Collection[str]) -> int:
    """The first row with most of the expected names or else, to pass over titles, the first nearly full one."""
    filled = [sum(map(bool, row)) for row in rows]
    named = [len(set(map(column_key, row)).intersection(expected)) if expected else 0 for row in rows]
    full = [count >= 0.75 * max(filled) and count > 1 for count in filled]
    return max(range(len(rows)), key=lambda number: (named[number], full[number], filled[number] > 0))
