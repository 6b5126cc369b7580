import ast
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_every_import_is_a_declared_dependency_with_a_lower_bound():
    needs = PROJECT["dependencies"] + [
        need for extra in ("landmarks", "ray") for need in PROJECT["optional-dependencies"][extra]
    ]
    assert [need for need in needs if ">=" not in need] == []
    declared = {need.split(">=")[0] for need in needs}
    nodes = [node for path in (ROOT / "src").rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    owners = packages_distributions()
    for module in {name.split(".")[0] for name in modules} - {"shoal", *sys.stdlib_module_names}:
        assert {re.sub("[_.]", "-", owner.lower()) for owner in owners[module]} & declared, module


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_the_demo_runs(tmp_path, source):
    def pip(*words):
        subprocess.run(
            [sys.executable, "-m", "pip", *map(str, words), "--quiet", "--no-deps"], check=True, cwd=tmp_path
        )

    if source == "wheel":
        pip("wheel", ROOT)
    pip("install", next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}"), "--target", tmp_path / "site")
    script = "import shoal.cli; print(shoal.cli.__file__); shoal.cli.main()"
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    demo = subprocess.run(
        [sys.executable, "-c", script, "demo", "table"], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert (demo.returncode, demo.stderr) == (0, "")
    assert demo.stdout.startswith(str(tmp_path / "site"))
    assert "ROC curve" in (tmp_path / "runs/demo-table/run/report.html").read_text(encoding="utf-8")
