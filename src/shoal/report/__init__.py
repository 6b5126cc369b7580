"""A run folder as one HTML page that opens offline."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from shoal.files import read_json
from shoal.outputs import new_output, run_output
from shoal.progress import format_duration, format_number
from shoal.report import charts
from shoal.report.sections import (
    MEANINGS,
    Saved,
    command_of,
    highlights,
    member_rows,
    score_tables,
    search_figures,
    trial_rows,
)
from shoal.run import migrations
from shoal.run.evaluation import Evaluation
from shoal.run.folder import RunFolder
from shoal.run.scores import group_of, speed_of
from shoal.search.study import read_trials


def write_report(run: Path) -> Path:
    """Whatever an unfinished run or an earlier release did not save is left out."""
    folder = RunFolder(run)
    plan, trials = folder.read_plan(), read_trials(run / "study.db")
    metrics, evidence, clock = _if_saved(folder.metrics), _if_saved(folder.evidence), folder.read_clock()
    metrics = metrics and migrations.metrics(metrics, trials, plan.get("higher_is_better", True))
    page = _page(
        "report.html.jinja",
        run.resolve().parent.name if run.resolve().name == "run" else run.resolve().name,
        plan,
        metrics,
        evidence.get("exhibits", []),
        search=search_figures(plan, metrics, trials, clock),
        members=member_rows(plan, metrics) if metrics else [],
        speed=speed_of(metrics) if metrics else "",
        trials=trial_rows(plan, trials),
        command=command_of(plan, metrics),
    )
    with run_output(run / "report.html") as partial:
        partial.write_bytes(page)
    return run / "report.html"


def write_evaluation(evaluation: Evaluation, out: Path) -> Path:
    page = _page("scores.html.jinja", out.resolve().name, evaluation.data, evaluation.metrics, evaluation.exhibits)
    with new_output(out / "report.html") as partial:
        partial.write_bytes(page)
    return out / "report.html"


def _page(template: str, name: str, plan: Saved, metrics: Saved, exhibits: Sequence[Saved], **more: Any) -> bytes:
    environment = Environment(loader=PackageLoader("shoal.report", "."), autoescape=True, undefined=StrictUndefined)
    environment.filters.update(number=format_number, duration=format_duration, drawn=charts.drawn)
    page = environment.get_template(template).render(
        name=name,
        plan=plan,
        metrics=metrics,
        group=group_of(metrics),
        highlights=highlights(metrics),
        meaning=MEANINGS.get(metrics.get("metric", ""), ""),
        evidence=[*score_tables(metrics), *exhibits] if metrics else [],
        **more,
    )
    return page.encode(errors="replace")


def _if_saved(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}
