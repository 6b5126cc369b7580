"""A run folder as one HTML page that opens offline."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from shoal.files import read_json
from shoal.outputs import run_output
from shoal.progress import format_duration, format_number
from shoal.report import charts
from shoal.report.sections import command_of, member_rows, score_tables, search_figures, trial_rows
from shoal.run import migrations
from shoal.run.folder import RunFolder
from shoal.run.scores import speed_of
from shoal.search.study import read_trials


def write_report(run: Path) -> Path:
    """Whatever an unfinished run or an earlier release did not save is left out."""
    folder = RunFolder(run)
    plan, trials = folder.read_plan(), read_trials(run / "study.db")
    metrics, evidence, clock = _if_saved(folder.metrics), _if_saved(folder.evidence), folder.read_clock()
    metrics = metrics and migrations.metrics(metrics, trials, plan.get("higher_is_better", True))
    environment = Environment(loader=PackageLoader("shoal.report", "."), autoescape=True, undefined=StrictUndefined)
    environment.filters.update(number=format_number, duration=format_duration, drawn=charts.drawn)
    page = environment.get_template("report.html.jinja").render(
        name=run.resolve().parent.name if run.resolve().name == "run" else run.resolve().name,
        plan=plan,
        metrics=metrics,
        evidence=[*score_tables(metrics), *evidence.get("exhibits", [])] if metrics else [],
        search=search_figures(plan, metrics, trials, clock),
        members=member_rows(plan, metrics) if metrics else [],
        speed=speed_of(metrics) if metrics else "",
        trials=trial_rows(plan, trials),
        command=command_of(plan, metrics),
    )
    with run_output(run / "report.html") as partial:
        partial.write_bytes(page.encode(errors="replace"))
    return run / "report.html"


def _if_saved(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}
