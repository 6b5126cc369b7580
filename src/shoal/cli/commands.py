"""The commands and their options."""

import shlex
import signal
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from shoal import __version__
from shoal.cli import STARTED
from shoal.options import Options
from shoal.progress import display, printable
from shoal.signals import Stopped

app = typer.Typer(
    help="Labelled data and a time budget in; a swarm-designed network and an honest test score out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _option(panel: str, text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


Data = Annotated[Path, typer.Argument(metavar="DATA", help="A folder of labelled data, a manifest or a table.")]
RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
Kind = Annotated[str | None, _option("Data", "The kind of data. By default it is recognised.", "KIND")]
Group = Annotated[
    str | None, _option("Data", "The subject column; 'folder' for each file's folder; or 'none'.", "COLUMN")
]
Folds = Annotated[str | None, _option("Data", "Cross-validate the whole search: K or 'subject'.", "K")]
SplitSeed = Annotated[int, _option("Data", "Draws another split.", "N")]
SkipBad = Annotated[bool, _option("Data", "Go on without files that can't be used.", None, "--skip-bad")]
Ignore = Annotated[list[str] | None, _option("Images", "A mask value or '#RRGGBB' that is no class.", "VALUE")]
NoData = Annotated[float | None, _option("Images", "A fill value that the images don't declare.", "VALUE")]
Tile = Annotated[int | None, _option("Images", "The side of training and prediction tiles.", "PIXELS")]
Bones = Annotated[Path | None, _option("Skeletons", "Your own bones: two joints a line.", "FILE")]
Rate = Annotated[str | None, _option("Skeletons", "Frames a second, for files that give none.", "HZ")]
Target = Annotated[list[str] | None, _option("Tables", "The column to predict; several, if numbers.", "COLUMN")]
Problem = Annotated[str | None, _option("Tables", "regression or classification.", "NAME")]
Drop = Annotated[list[str] | None, _option("Tables", "A column to leave out.", "COLUMN")]
Keep = Annotated[list[str] | None, _option("Tables", "A column to use, though it looks like an ID.", "COLUMN")]
Categorical = Annotated[list[str] | None, _option("Tables", "A column of codes, and not amounts.", "COLUMN")]
Sheet = Annotated[str | None, _option("Tables", "The worksheet to read.", "NAME")]
OrderBy = Annotated[str | None, _option("Tables", "Test on the latest rows by this column; or 'none'.", "COLUMN")]
MetricName = Annotated[str | None, _option("Search", "What to optimise, such as mean_iou.", "NAME", "--metric")]
Device = Annotated[str | None, _option("Hardware", "cpu, cuda, cuda:N or mps. By default the fastest.", "NAME")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"shoal {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_print_version)] = False,
) -> None:
    pass


@app.command()
def demo(kind: Annotated[str, typer.Argument(metavar="KIND")] = "segmentation") -> None:
    """Do the whole job on built-in data, offline, in about a minute, under ./runs."""
    from shoal.tasks import kind_named

    task = kind_named(kind.lower())
    Path("runs").mkdir(exist_ok=True)
    home = Path("runs", f"demo-{kind.lower()}")
    if home.exists():
        home = home.with_name(Path(tempfile.mkdtemp(prefix=f"{home.name}-", dir="runs")).name)
    print(f"Wrote {home / 'data'}: {task.write_demo(home / 'data')}", flush=True)
    _fit(home / "data", home / "run", Options.parse(**task.DEMO_OPTIONS))


@app.command()
def inspect(
    data: Data,
    kind: Kind = None,
    group: Group = None,
    folds: Folds = None,
    split_seed: SplitSeed = 0,
    skip_bad: SkipBad = False,
    ignore: Ignore = None,
    nodata: NoData = None,
    tile: Tile = None,
    bones: Bones = None,
    rate: Rate = None,
    target: Target = None,
    problem: Problem = None,
    drop: Drop = None,
    keep: Keep = None,
    categorical: Categorical = None,
    sheet: Sheet = None,
    order_by: OrderBy = None,
) -> None:
    """Show what was found, how it will be split, and every problem, without training."""
    options = dict(locals())
    from shoal import api

    print(printable(str(api.inspect(**options))))


@app.command()
def fit(
    data: Data,
    time: Annotated[
        str | None, _option("Options", "For the whole command, like 90s or 2h. Default: 10m.", "TIME")
    ] = None,
    out: Annotated[
        Path | None, _option("Options", "The run folder. Default: runs/ and the data's name.", "RUN")
    ] = None,
    kind: Kind = None,
    group: Group = None,
    folds: Folds = None,
    split_seed: SplitSeed = 0,
    skip_bad: SkipBad = False,
    ignore: Ignore = None,
    nodata: NoData = None,
    tile: Tile = None,
    bones: Bones = None,
    rate: Rate = None,
    target: Target = None,
    problem: Problem = None,
    drop: Drop = None,
    keep: Keep = None,
    categorical: Categorical = None,
    sheet: Sheet = None,
    order_by: OrderBy = None,
    show_frames: Annotated[
        bool, _option("Video", "Put frames, and so faces, in the report.", None, "--show-frames")
    ] = False,
    metric: MetricName = None,
    model: Annotated[str | None, _option("Search", "The family of networks.", "NAME")] = None,
    swarm: Annotated[str | None, _option("Search", "pso, eoa, afsa, tpe or random.", "NAME")] = None,
    set: Annotated[
        list[str] | None, _option("Search", "Pin a setting: a value, LOW..HIGH or A,B.", "NAME=VALUE")
    ] = None,
    published: Annotated[bool, _option("Search", "The paper's method alone.", None, "--published")] = False,
    max_params: Annotated[str | None, _option("Search", "A cap on the model's size, like 500k.", "N")] = None,
    seed: Annotated[int, _option("Search", "Seeds the search. It does not move the split.", "N")] = 0,
    trials: Annotated[int | None, _option("Search", "In place of --time, for a run that repeats exactly.", "N")] = None,
    epochs: Annotated[int | None, _option("Search", "The length of a trial, with --trials.", "N")] = None,
    workers: Annotated[int | None, _option("Hardware", "Trials to train at once.", "N")] = None,
    device: Device = None,
    ray: Annotated[str | None, _option("Hardware", "Train on a running Ray cluster.", "ADDRESS")] = None,
) -> None:
    """Search for a network, train it and test it. The same command again resumes the run."""
    options = {name: value for name, value in locals().items() if name not in ("data", "out")}
    _fit(data, out, Options.parse(**options))


@app.command()
def predict(
    run: RunPath,
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Files, folders, a manifest or a table.")],
    out: Annotated[Path, typer.Option(help="Where the predictions go.", metavar="PATH")],
    top: Annotated[int | None, typer.Option(help="Also list the N likeliest labels.", metavar="N", min=1)] = None,
    nodata: NoData = None,
    rate: Rate = None,
    sheet: Sheet = None,
    device: Device = None,
) -> None:
    """Apply a run's model to new inputs."""
    from shoal import api
    from shoal.tasks.contract import Request

    given = Options.parse(rate=rate, nodata=nodata)
    request = Request(top, sheet, given.rate, given.nodata)
    with display() as progress:
        progress.say(api.load(run, device).predict_files(inputs, out, progress, request))


@app.command()
def evaluate(
    run: RunPath,
    data: Data,
    group: Group = None,
    skip_bad: SkipBad = False,
    ignore: Ignore = None,
    nodata: NoData = None,
    rate: Rate = None,
    sheet: Sheet = None,
    metric: MetricName = None,
    device: Device = None,
) -> None:
    """Score a run's model on new labelled data."""
    options = dict(locals())
    from shoal import api

    api.evaluate(**options)


@app.command()
def report(run: RunPath) -> None:
    """Rebuild report.html, also of an unfinished run."""
    from shoal.report import write_report

    print(printable(f"Wrote {write_report(run)}"))


@app.command()
def export(run: RunPath) -> None:
    """Write RUN/model/model.onnx, and describe its inputs in model.json."""
    from shoal import api

    with display() as progress:
        progress.show("exporting")
        progress.say(f"Wrote {api.export(run)}")


def _fit(data: Path, out: Path | None, options: Options) -> None:
    try:
        from shoal.api import fit_since

        run = fit_since(STARTED, data, out, options)
    except KeyboardInterrupt as stop:
        _say("Interrupted. The same command resumes the run.")
        raise typer.Exit(128 + (stop.number if isinstance(stop, Stopped) else signal.SIGINT)) from None
    from shoal.tasks import kind_named

    predictions = kind_named(run.metrics["kind"]).PREDICTIONS
    _say(f"Report: {run.path / 'report.html'}")
    _say("Next: " + shlex.join(["shoal", "predict", str(run.path), str(data), "--out", predictions]))


def _say(text: str) -> None:
    with display() as progress:
        progress.say(text)
