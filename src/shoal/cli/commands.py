"""The commands and their options."""

import shlex
import signal
import tempfile
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from shoal.clock import STARTED
from shoal.options import DECLARED, Options, flag
from shoal.progress import display, printable
from shoal.signals import Stopped
from shoal.version import __version__

app = typer.Typer(
    help="Labelled data and a time budget in; a swarm-designed network and an honest test score out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


Data = Annotated[Path, typer.Argument(metavar="DATA", help="A folder of labelled data, a manifest or a table.")]
RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]


def _with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer, in place of `**options`, those that are declared for this command."""
    *parameters, _ = signature(command).parameters.values()
    for name, option in DECLARED.items():
        if command.__name__ in ("fit", *option.commands):
            shown = typer.Option(
                flag(name), help=option.help, metavar=option.metavar, rich_help_panel=option.panel, show_default=False
            )
            typed = Annotated[option.typed | None, shown]  # type: ignore[name-defined]
            parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=typed))
    vars(command)["__signature__"] = Signature(parameters)
    return command


def _for_images(name: str, text: str, **more: Any) -> Any:
    return typer.Option(name, help=text, rich_help_panel="Images", **more)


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
    _fit(home / "data", home / "run", Options.parse(**task.demo_options))


@app.command()
@_with_options
def inspect(data: Data, **options: Any) -> None:
    """Show what was found, how it will be split, and every problem, without training."""
    from shoal import api

    print(printable(str(api.inspect(data, **options))))


@app.command()
@_with_options
def fit(
    data: Data,
    out: Annotated[
        Path | None, typer.Option(help="The run folder. Default: runs/ and the data's name.", metavar="RUN")
    ] = None,
    **options: Any,
) -> None:
    """Search for a network, train it and test it. The same command again resumes the run."""
    _fit(data, out, Options.parse(**options))


@app.command()
@_with_options
def predict(
    run: RunPath,
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Files, folders, a manifest or a table.")],
    out: Annotated[Path, typer.Option(help="Where the predictions go.", metavar="PATH")],
    top: Annotated[int | None, typer.Option(help="Also list the N likeliest labels.", metavar="N", min=1)] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The probability from which the answer is the positive class.", metavar="P")
    ] = None,
    by_subject: Annotated[
        bool, typer.Option("--by-subject", help="One answer for each subject of a manifest.")
    ] = False,
    timeline: Annotated[
        bool, typer.Option("--timeline", help="A row for each span in which something happens.")
    ] = False,
    reject: Annotated[
        float | None, typer.Option(help="Leave the unfamiliar empty, and this share of the known.", metavar="SHARE")
    ] = None,
    probabilities: Annotated[bool, _for_images("--probabilities", "Also write STEM_probability.tif.")] = False,
    polygons: Annotated[bool, _for_images("--polygons", "Also write STEM.gpkg.")] = False,
    min_area: Annotated[
        float | None, _for_images("--min-area", "Of a polygon, in hectares.", metavar="HA", min=0)
    ] = None,
    **options: Any,
) -> None:
    """Apply a run's model to new inputs."""
    from shoal import api
    from shoal.tasks.model import Request

    given = Options.parse(**options)
    request = Request(
        top,
        given.sheet,
        given.rate,
        given.nodata,
        threshold,
        probabilities,
        polygons,
        min_area,
        by_subject,
        timeline,
        reject,
    )
    with display() as progress:
        model = api.load(run, given.device)
        model.check(request)
        progress.say(model.predict_files(inputs, out, progress, request))


@app.command()
@_with_options
def evaluate(
    run: RunPath,
    data: Data,
    out: Annotated[
        Path | None, typer.Option(help="For the scores, the answers and a report.", metavar="FOLDER")
    ] = None,
    **options: Any,
) -> None:
    """Score a run's model on new labelled data."""
    from shoal import api

    api.evaluate(run, data, out=out, **options)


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

        run = fit_since(STARTED, data, options, out)
    except KeyboardInterrupt as stop:
        _say("Interrupted. The same command resumes the run.")
        raise typer.Exit(128 + (stop.number if isinstance(stop, Stopped) else signal.SIGINT)) from None
    from shoal.tasks import kind_named

    predictions = kind_named(run.metrics["kind"]).predictions
    _say(f"Report: {run.path / 'report.html'}")
    _say("Next: " + shlex.join(["shoal", "predict", str(run.path), str(data), "--out", predictions]))


def _say(text: str) -> None:
    with display() as progress:
        progress.say(text)
