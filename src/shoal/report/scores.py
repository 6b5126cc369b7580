"""The tables of scores by class and by subject."""

from collections.abc import Mapping
from typing import Any

from shoal.run.scores import class_table
from shoal.tasks.exhibits import Table

MOST_SUBJECTS = 300


def score_tables(metrics: Mapping[str, Any]) -> list[dict[str, Any]]:
    if not metrics["samples"]:
        return []
    header, *rows = class_table(metrics)
    is_classes = header[0] == "class"
    if is_classes and len(rows) > 12:
        rows.sort(key=lambda row: 2.0 if row[1] is None else row[1])
    caption = "On the test set" + (", the weakest first." if is_classes and len(rows) > 12 else ".")
    tables = [Table(f"By {header[0]}", caption, header, rows, bars=1 if is_classes else None)]
    if subjects := sorted(metrics["subjects"].items(), key=lambda subject: subject[1]):
        shown = subjects[:: 1 + len(subjects) // (MOST_SUBJECTS + 1)]
        some = f" {len(shown)} of {len(subjects)} are shown." * (len(shown) < len(subjects))
        caption = f"On the test set, the lowest first.{some}"
        tables.append(Table("By subject", caption, ["subject", metrics["title"]], shown, bars=1))
    return [table.saved() for table in tables]
