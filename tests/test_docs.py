import re
import shlex
from pathlib import Path

import pytest
import typer
from scenes import QUICK, scene, write_geotiff, write_set

import shoal
from shoal.cli.commands import app
from shoal.options import Options

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    f"{page.name}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(name, tmp_path, monkeypatch):
    fit = shoal.fit

    def quickly(*data, time, **options):
        return fit(*data, **options, **({**QUICK, "set": {}} if {"target", "rate"} & set(options) else QUICK))

    monkeypatch.setattr(shoal, "fit", quickly, raising=False)
    monkeypatch.chdir(tmp_path)
    write_set(tmp_path / "floods")
    write_geotiff(tmp_path / "new_scenes/a.tif", scene(0)[0])
    exec(EXAMPLES[name], {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
        assert (page.parent / target).exists()


@pytest.mark.parametrize(
    "line", [line for page in PAGES for line in re.findall(r"(?m)^shoal .*", page.read_text())], ids=str
)
def test_a_command_in_the_docs_is_one_that_shoal_takes(line):
    _, name, *words = shlex.split(line, comments=True)
    options = typer.main.get_command(app).commands[name].make_context(name, words).params
    Options.parse(**{key: value for key, value in options.items() if key in Options.__dataclass_fields__})
