"""A cell keeps the type that its file gives it, a model keeps its training file's spellings, and rows their place."""

import csv
import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

import shoal
from shoal import ShoalError
from shoal.data.spreadsheets import read_table
from shoal.data.table.columns import read_column
from shoal.data.table.sheet import read_sheet
from shoal.progress import Progress

QUICK = {"trials": 1, "epochs": 1, "quiet": True, "target": "y"}
Y = np.sin(np.arange(60) * 7.3).round(3)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr("shoal.data.delimited.PIECE", 256)


def read(data, **options):
    return shoal.inspect(data, **{"target": "y", "quiet": True, **options}).task


def values(data, name="x", **options):
    column = next(column for column in read(data, **options).table.columns if column.name == name)
    return list(column.values)


def saved(tmp_path, text, name="a.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


def with_cells(tmp_path, cells, **more):
    frame = pd.DataFrame({"x": np.resize(cells, 60), "y": Y, **more})
    return saved(tmp_path, frame.to_csv(index=False))


def workbook(tmp_path, rows, merged=()):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    return tmp_path / "a.xlsx"


WORDS = st.sampled_from(["north", "Zoë", 'a 5" pipe', "x; y", "Doe, Jane", "two\nlines", '"quoted"', "007", ""])
FORMS = st.tuples(st.sampled_from([",", ";", "\t", "|"]), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


@given(rows=st.lists(st.tuples(st.integers(-(10**7), 10**7), WORDS), min_size=12, max_size=40), form=FORMS)
def test_a_table_comes_back_from_every_form_that_it_is_written_in(tmp_path_factory, rows, form):
    home, (separator, encoding) = tmp_path_factory.mktemp("forms"), form
    frame = pd.DataFrame(rows, columns=["amount", "word"]).assign(row=lambda frame: frame.index + 0.5)
    frame["amount"] /= 10_000
    decimal = "," if separator == ";" else "."
    frame.to_csv(home / "a.csv", sep=separator, decimal=decimal, encoding=encoding, index=False)
    frame.to_excel(home / "a.xlsx", index=False)
    frame.to_parquet(home / "a.parquet")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("shoal.data.delimited.PIECE", 512)
        for path in home.iterdir():
            sheet = read_sheet(path, ["amount"], None, ["word"])
            assert read_column(sheet.cells(0), sheet.spelling).values.tolist() == frame.amount.tolist()
            assert sheet.cells(1).tolist() == frame.word.tolist()


def test_a_cell_that_is_merged_down_counts_for_each_of_its_rows(tmp_path):
    rows = [[f"S{row // 6}" if row % 6 == 0 else None, row % 7, y] for row, y in enumerate(Y)]
    merged = [f"A{3 + 6 * block}:A{8 + 6 * block}" for block in range(10)]
    header = [["patient", "Blood", "y"], [None, "x", None]]
    path = workbook(tmp_path, [*header, *rows], [*merged, "A1:A2", "C1:C2"])
    assert read(path).samples.subjects == [f"S{row // 6}" for row in range(60)]
    assert values(path) == [row % 7 for row in range(60)]
    as_text = pd.DataFrame(rows, columns=["patient", "x", "y"])
    with pytest.raises(ShoalError, match="as merged cells are"):
        read(saved(tmp_path, as_text.to_csv(index=False)))


def test_a_workbooks_number_is_not_read_as_text(tmp_path):
    cells = [1.234, "2,5", "3,5", 7]
    assert values(workbook(tmp_path, [["x", "y"], *zip(cells * 15, Y, strict=True)]))[:4] == [1.234, 2.5, 3.5, 7]
    assert values(pd.DataFrame({"x": cells * 15, "y": Y}))[:4] == [1.234, 2.5, 3.5, 7]


def test_codes_are_categories_where_the_file_or_the_user_says_so(tmp_path):
    frame = pd.DataFrame({"x": pd.Categorical([10, 20, 5] * 20), "y": Y})
    frame.to_parquet(tmp_path / "a.parquet")
    assert values(frame)[:3] == values(tmp_path / "a.parquet")[:3] == ["10", "20", "5"]
    assert values(with_cells(tmp_path, ["007", "012"]))[:2] == ["007", "012"]
    assert values(with_cells(tmp_path, ["1.1", "1.10"]), categorical="x")[:2] == ["1.1", "1.10"]
    assert values(with_cells(tmp_path, [10, 20]))[:2] == [10, 20]


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (["Jan-24", "Feb-99"], ["2024-01-01", "1999-02-01"]),
        (["2020-09-01-10:00:00", "2020-09-02-22:30:00"], ["2020-09-01 10:00", "2020-09-02 22:30"]),
        (
            ["14:05:00", "9:30", "2:05 PM", "12:10 am"],
            ["1970-01-01 " + t for t in ("14:05", "09:30", "14:05", "00:10")],
        ),
    ],
)
def test_months_and_times_are_read(tmp_path, cells, days):
    expected = (pd.to_datetime(days) - pd.Timestamp(0)) / pd.Timedelta(days=1)
    assert values(with_cells(tmp_path, cells))[: len(cells)] == pytest.approx(expected.tolist(), abs=1e-9)


def test_a_workbooks_times_are_read(tmp_path):
    cells = [datetime.time(6), datetime.time(18)] * 30
    assert values(workbook(tmp_path, [["x", "y"], *zip(cells, Y, strict=True)]))[:2] == [0.25, 0.75]


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["24-Jan", "3-Feb"], "the year of"), (["59:30", "1:02:10"], "hours from minutes in 59:30")],
)
def test_a_date_or_a_time_with_two_readings_is_refused(tmp_path, cells, message):
    with pytest.raises(ShoalError, match=message):
        read(with_cells(tmp_path, cells))


def test_a_value_past_a_detection_limit_keeps_its_side(tmp_path):
    assert values(with_cells(tmp_path, ["<1.5", "< 1.5", "2.25", ">200"]))[:4] == [0.75, 0.75, 2.25, 200]


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("strays", [{50: '"5 inch'}, {10: '"', 40: '"'}, {10: '"', 11: '"'}, {3: 'a 5" pipe', 7: '"b'}])
def test_a_stray_quote_swallows_no_rows(tmp_path, separator, strays):
    lines = [separator.join([str(row), strays.get(row, "pipe"), "1"]) for row in range(100)]
    table = read_table(saved(tmp_path, "\n".join([separator.join("xzy"), *lines])))
    assert table.x.tolist() == list(map(str, range(100)))


def test_rs_table_with_spaces_and_row_names_is_read(tmp_path):
    frame = pd.DataFrame(
        {"x": np.cos(range(60)).round(2), "site": "far north", "y": Y}, index=[f"r{n}" for n in range(60)]
    )
    text = frame.to_csv(sep=" ", quoting=csv.QUOTE_NONNUMERIC, index_label=False)
    assert values(saved(tmp_path, text, "a.txt")) == frame.x.tolist()


def test_decimal_commas_between_commas_are_not_taken_for_row_names(tmp_path):
    with pytest.raises(ShoalError, match="more cells than the 2"):
        read(saved(tmp_path, "x,y\n" + "".join(f"{row},{row % 7},5\n" for row in range(60))))


def test_cells_that_equal_the_targets_name_do_not_make_a_header(tmp_path):
    assert values(with_cells(tmp_path, ["n", "y"], z=["y", "y", "n"] * 20)) == ["n", "y"] * 30


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["a", "A", "b", "B"], ["A", "B", "a", "b"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["Yes", "no", "YES", "No"], ["Yes", "no"]),
        (["M", "F", "m", "f"], ["F", "M"]),
        (["+", "-"], ["+", "-"]),
        (["EU", "NA", "AS"], ["AS", "EU", "NA"]),
        (["ill", "well", "NA", "-"], ["ill", "well"]),
        (["007", "012", "045"], ["007", "012", "045"]),
    ],
)
def test_labels_keep_what_tells_them_apart_and_nothing_else(tmp_path, labels, classes):
    frame = pd.DataFrame({"x": Y, "y": np.resize(labels, 60)})
    assert read(saved(tmp_path, frame.to_csv(index=False))).target.classes == classes


def test_na_among_longer_codes_gets_a_question(tmp_path):
    frame = pd.DataFrame({"x": Y, "y": ["EMEA", "NA", "APAC"] * 20})
    with pytest.raises(ShoalError, match="--keep 'y'"):
        read(frame)
    run = shoal.fit(frame, keep="y", out=tmp_path, **QUICK)
    assert list(shoal.evaluate(run, frame, quiet=True)["classes"]) == ["APAC", "EMEA", "NA"]


def test_genotypes_stay_apart_in_the_model(tmp_path):
    frame = pd.DataFrame({"x": ["AA", "Aa", "aa"] * 20, "y": np.tile([0.5, 10.5, 20.5], 20) + Y})
    model = shoal.load(shoal.fit(frame, out=tmp_path, **QUICK))
    assert model.predict({"x": ["aa", "Aa", "AA"]}) == pytest.approx([20.5, 10.5, 0.5], abs=1)


@pytest.mark.parametrize(
    ("name", "problem"), [("label", "classification"), ("class", "classification"), ("count", "regression")]
)
def test_many_codes_under_a_name_for_classes_are_classes(name, problem):
    frame = pd.DataFrame({"x": np.sin(range(600)), name: np.arange(600) % 25})
    assert read(frame, target=name).table.target.problem == problem


def test_many_small_classes_get_their_true_reason_and_an_option():
    frame = pd.DataFrame({"x": np.sin(range(599)), "y": [f"k{row % 300}" for row in range(599)]})
    with pytest.raises(ShoalError, match=r"300 different values in 599 rows.*--problem classification"):
        read(frame)
    assert len(read(frame, problem="classification").target.classes) == 300


def test_a_count_that_the_target_follows_gets_a_question():
    frame = pd.DataFrame({"passes": range(1, 61), "load": Y, "y": np.arange(60) / 9 + Y})
    with pytest.raises(ShoalError, match=r"--keep 'passes'.*--drop 'passes'"):
        read(frame)
    assert values(frame, "passes", keep="passes") == list(range(1, 61))
    assert [column.name for column in read(frame.assign(y=Y**2)).table.columns] == ["load"]


def test_inspect_shows_each_columns_range():
    frame = pd.DataFrame(
        {"x": range(60), "day": ["2024-03-01", "2024-01-31"] * 30, "at": ["9:30", "17:05"] * 30, "y": Y}
    )
    shown = str(shoal.inspect(frame.assign(site=list("abc") * 20, z=1), target="y", drop="z"))
    for part in (
        "x (0 to 59)",
        "day (2024-01-31 to 2024-03-01)",
        "at (9:30 to 17:05)",
        "site (3 values)",
        "as asked: z",
    ):
        assert part in shown


def test_a_column_that_turns_to_text_late_keeps_its_early_spelling(tmp_path, small_pieces):
    cells = ["1.10", "1.1"] * 50 + ["beta"] * 100
    path = saved(tmp_path, pd.DataFrame({"x": cells, "y": np.sin(range(200))}).to_csv(index=False))
    assert values(path) == cells


@pytest.fixture(scope="module")
def german(tmp_path_factory):
    """y is x / 1000, and x was written like 1.234,5."""
    home, amounts = tmp_path_factory.mktemp("german"), np.arange(60) * 50 + 500.5
    lines = [f"{x:,.1f};{y};{x / 1000}".translate(str.maketrans(",.", ".,")) for x, y in zip(amounts, Y, strict=True)]
    return shoal.load(shoal.fit(saved(home, "\n".join(["x;z;y", *lines])), out=home / "run", **QUICK))


def test_the_training_files_spelling_settles_a_new_files_doubt(german, tmp_path):
    assert german.predict(saved(tmp_path, "x;z\n1.234;0\n2.345;0\n")) == pytest.approx([1.234, 2.345], abs=0.1)
    assert german.predict(saved(tmp_path, 'x,z\n"1,234.5",0.5\n')) == pytest.approx([1.234], abs=0.1)


@pytest.mark.filterwarnings("ignore:.*(Empty|Not read)")
def test_predict_answers_each_row_in_its_place(german, tmp_path, small_pieces):
    block = "1000,0\n,\n\nx,z\n3000,0\n"
    german.predict_files([saved(tmp_path, "x,z\n" + block * 40)], tmp_path / "out.csv", Progress())
    answers = pd.read_csv(tmp_path / "out.csv").prediction.to_numpy().reshape(40, 4)
    np.testing.assert_allclose(answers[:, [0, 3]], [[1, 3]] * 40, atol=0.1)
    assert german.predict(workbook(tmp_path, [["x", "z"], [1000, 0], [], [3000, 0]]))[2] == pytest.approx(3, abs=0.1)


def test_predict_answers_a_files_first_rows_before_it_reads_the_rest(german, tmp_path, small_pieces):
    path = saved(tmp_path, "x,z\n" + "1000,0\n" * 5000 + "1,2,3\n")
    parts = german._coded(path, None, print)
    assert 0 < len(next(parts)) < 100
    with pytest.raises(ShoalError, match="row 5002"):
        list(parts)


def test_a_unit_in_the_cells_is_read_and_remembered(tmp_path):
    frame = pd.DataFrame({"x": [f"{10 * y:.1f} mm" for y in Y], "y": Y})
    model = shoal.load(shoal.fit(frame, out=tmp_path, **QUICK))
    assert model.predict({"x": ["5mm", "-5 mm"]}) == pytest.approx([0.5, -0.5], abs=0.05)
    with pytest.raises(ShoalError, match="'x' is in cm, and the model needs mm"):
        model.predict({"x": "0.5 cm"})
