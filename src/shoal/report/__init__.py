"""A run folder as one HTML page that opens offline."""

from pathlib import Path

from jinja2 import Environment, PackageLoader

from shoal.files import read_json, write_bytes
from shoal.progress import figure
from shoal.run.folder import RunFolder
from shoal.run.scores import headline
from shoal.search.ledger import read_trials


def write_report(run: Path) -> Path:
    folder = RunFolder(run)
    plan = folder.read_plan()
    metrics = read_json(folder.metrics) if folder.metrics.exists() else None
    environment = Environment(loader=PackageLoader("shoal.report", "."), autoescape=True)
    environment.filters["figure"] = figure
    page = environment.get_template("report.html.jinja").render(
        name=run.resolve().name,
        plan=plan,
        metrics=metrics,
        headline=headline(metrics) if metrics else "This run is not finished, so it has no test score yet.",
        trials=read_trials(run / "study.db"),
    )
    write_bytes(run / "report.html", page.encode(errors="replace"))
    return run / "report.html"
