import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal import ShoalError
from shoal.data.table.columns import read_column
from shoal.data.table.numbers import Spelling

ROWS = [
    f"{1000.5 + 7 * (n % 11)},{n * 37 % 23 / 8},{('Zoë', 'b', 'c')[n % 3]},2021-03-{n % 28 + 1:02},{n * n % 17 + 0.25}"
    for n in range(40)
]
CLEAN = "\n".join(["mass,Water Ratio,site,day,strength", *ROWS, ""])
FRAME = pd.read_csv(io.StringIO(CLEAN), parse_dates=["day"])
GERMAN = FRAME.assign(mass=[f"1.{mass - 1000:05.1f}"[:5] + ",5" for mass in FRAME.mass])
SAVED_AS = {
    "semicolons and decimal commas": GERMAN.to_csv(sep=";", decimal=",", index=False, date_format="%d.%m.%Y").encode(),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac line ends": CLEAN.replace("\n", "\r").encode(),
    "Windows-1252": CLEAN.encode("cp1252"),
    "a title that is the target's name": f"Strength\nLab 4, March\n\n{CLEAN}".encode(),
    "empty rows and columns": CLEAN.replace("\n", ",,\n,,,\n\n").encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "letter case": CLEAN.upper().encode(),
    "a repeated header, totals and a remark": f"{CLEAN}{CLEAN.splitlines()[0]}\nTotal,1,,,99\nMade by lab 4\n".encode(),
    "R's row names": FRAME.to_csv(sep="\t", quoting=csv.QUOTE_NONNUMERIC, index_label=False).encode(),
    "spaces before quotes": FRAME.to_csv(quoting=csv.QUOTE_ALL, index=False).replace('","', '", "').encode(),
    "a row index": FRAME.to_csv().encode(),
    "American": FRAME.assign(mass=FRAME.mass.map("${:,}".format)).to_csv(index=False, date_format="%m/%d/%Y").encode(),
    "month names": FRAME.to_csv(index=False, date_format="%d %b %Y").encode(),
}


def inspected(data, **options):
    return shoal.inspect(data, **{"target": "strength", **options})


def saved(tmp_path, text):
    (tmp_path / "data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / "data.csv"


def column(*cells, separator=";", **known):
    table = pd.DataFrame({"x": cells}, dtype="string")
    table.attrs["separator"] = separator
    return read_column(table.x, Spelling.of(table, "a.csv"), **known)


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    assert inspected(saved(tmp_path, SAVED_AS[form])).task.fingerprint == inspected(FRAME).task.fingerprint


def test_parquet_and_workbooks_read_the_same_and_a_sheet_can_be_picked(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Read me": ["first"]}).to_excel(book, sheet_name="About", index=False)
        FRAME.to_excel(book, sheet_name="All", index=False, startrow=2, startcol=1)
        FRAME[:30].to_excel(book, sheet_name="Early rows", index=False)
    for name in ("a.parquet", "a.xlsx"):
        assert inspected(tmp_path / name).task.fingerprint == inspected(FRAME).task.fingerprint
    assert "The worksheet 'All' is read" in str(inspected(tmp_path / "a.xlsx"))
    assert "30 rows" in str(inspected(tmp_path / "a.xlsx", sheet="early rows"))
    with pytest.raises(ShoalError, match="Choose from: About, All, Early rows"):
        inspected(tmp_path / "a.xlsx", sheet="Late")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "1,234,567.5"], [1234, 1234567.5]),
        (["1.234", "2,5"], [1234, 2.5]),
        (["1.5", "2,5", "3.25"], [1.5, 2.5, 3.25]),
        (["1 234,5", "\u22122", "(3)", "12 %", "€ 4", "1e-3"], [1234.5, -2, -3, 0.12, 4, 0.001]),
        (["?", "NA", "#DIV/0!", "None", "inf", "7"], [np.nan] * 5 + [7]),
    ],
)
def test_numbers_as_people_type_them(cells, numbers):
    np.testing.assert_allclose(column(*cells).values, numbers)


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_grouping_of_thousands_gives_the_same_numbers(cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    np.testing.assert_allclose(column(*cells).values, np.array(cents) / 100)


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["1,234", "950"], "decimals or thousands"), (["01/02/2024", "03/04/2024"], "day from month")],
)
def test_what_can_be_read_in_two_ways_is_refused(cells, message):
    with pytest.raises(ShoalError, match=message):
        column(*cells)


def test_the_training_datas_order_of_day_and_month_settles_a_doubt():
    assert column("01/02/1970", kind="date", day_first=True).values == [31]
    assert column("01/02/1970", kind="date", day_first=False).values == [1]


def test_ids_and_empty_columns_are_left_out_and_gaps_are_said(tmp_path):
    frame = FRAME.assign(
        n=range(1, 41),
        SampleID=range(500, 900, 10),
        note=[f"text {n}" for n in range(40)],
        void="",
        week=range(1, 41),
    )
    frame["mass"] = ["?", "NA", "#DIV/0!", "n.d.", *frame.mass[4:]]
    inspection = inspected(saved(tmp_path, frame.to_csv(index=False)), drop="site")
    assert [one.name for one in inspection.task.table.columns] == ["mass", "Water Ratio", "day", "week"]
    for said in ("n (a row number", "SampleID (a row", "note (an ID", "void (empty)", "mass (4)", "'n.d.' in row 5"):
        assert said in str(inspection)


@pytest.mark.parametrize(
    ("values", "options", "problem"),
    [
        (["a", "b"], {}, "Classification"),
        ([-1, 1], {}, "Classification"),
        ([0, 1, 2, 3], {}, "Classification"),
        ([0, 1, 2, 3], {"problem": "regression"}, "Regression"),
        ([0, 1, 2, 3], {"metric": "rmse"}, "Regression"),
        ([3, 4, 5, 6], {}, "Regression"),
        ([3, 4, 5, 6], {"problem": "classification"}, "Classification"),
    ],
)
def test_the_problem_is_stated_and_can_be_overridden(values, options, problem):
    assert f"\n{problem} of strength: " in str(inspected(FRAME.assign(strength=np.resize(values, 40)), **options))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN, {"target": "water_ratios"}, "Did you mean Water Ratio"),
        (CLEAN, {"target": None}, "Name the column to predict with --target"),
        (CLEAN, {"drop": "sight"}, "Unknown --drop column"),
        (CLEAN, {"drop": "mass,water ratio,site,day"}, "no column to predict from"),
        (CLEAN, {"group": "Strength"}, "is the target"),
        (CLEAN, {"target": ["strength", "site"]}, "must all be numbers"),
        (CLEAN, {"order_by": "site"}, "needs a date or a number"),
        (CLEAN, {"sheet": "1"}, "is no workbook"),
        (CLEAN.replace("site", "mass"), {}, "two columns named 'mass'"),
        (CLEAN.replace(",1.25\n", ",<2\n", 1), {}, "row 3: 'strength' is '<2'"),
        (CLEAN.replace(",b,", ",b, north,", 1), {}, "row 3: it has more cells than the 5"),
    ],
)
def test_a_fault_gets_its_cause(tmp_path, text, options, message):
    with pytest.raises(ShoalError, match=message):
        inspected(saved(tmp_path, text), **options)


def test_a_last_row_that_is_graded_average_is_no_total(tmp_path):
    frame = FRAME.assign(site=[*FRAME.site[1:], "Average"])[["site", "mass", "strength"]]
    assert len(inspected(saved(tmp_path, frame.to_csv(index=False))).task.samples) == 40
    assert len(inspected(saved(tmp_path, f"{CLEAN}Average,1,b,,9")).task.samples) == 40


def test_rows_without_a_target_are_left_out_and_none_is_a_class():
    inspection = inspected(FRAME.assign(strength=["NA", "", *["None", "mild"] * 19]))
    assert (inspection.task.target.classes, len(inspection.task.samples)) == (["None", "mild"], 38)
    assert "2 row(s) without a target" in str(inspection)


@pytest.mark.parametrize("as_classes", [False, True])
def test_a_column_that_gives_the_target_away_is_named_and_no_other(as_classes):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 3)), columns=["a", "b", "c"])
    amount = frame.a + 0.5 * frame.b
    frame["strength"] = np.where(amount > 1, "high", "low") if as_classes else amount
    leaks = {"after": np.exp(amount), "grade": (amount // (1 if as_classes else 0.1)).map("grade {}".format)}
    notes = inspected(frame.assign(**leaks)).notes
    assert [note.split()[0] for note in notes if "gives the target away" in note] == ["'after'", "'grade'"]


def test_repeated_rows_and_subjects_never_cross_and_are_no_inputs():
    split = inspected(pd.concat([FRAME, FRAME])).splits[0]
    assert not set(split.test % 40) & set(split.seen % 40)
    inspection = inspected(FRAME.assign(Patient=np.arange(40) // 4, split=""))
    assert not set(inspection.splits[0].test // 4) & set(inspection.splits[0].seen // 4)
    assert len(inspection.task.table.columns) == 4
    assert not inspected(FRAME.rename(columns={"site": "group"}), target="group").task.samples.has_subjects


def test_order_by_tests_on_the_latest_rows_and_finally_trains_on_all_the_rest():
    split = inspected(FRAME, order_by="Day").splits[0]
    train, validation, test = (
        FRAME.day[rows] for rows in (split.folds[0].train, split.folds[0].validation, split.test)
    )
    assert train.max() < validation.min() <= validation.max() < test.min()
    assert (len(test), len(split.final)) == (8, 32)


def test_rare_classes_are_kept_and_named():
    labels = np.repeat(list("abcde"), [100, 100, 100, 4, 2])
    inspection = inspected(pd.DataFrame({"x": np.random.default_rng(0).random(306), "strength": labels}))
    assert "5 classes" in str(inspection)
    assert "too rare to assess: d (4), e (2)" in str(inspection)
