import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_is_whole_and_runs_beside_a_users_own_flows_and_tasks(tmp_path):
    skipped = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "tests", "benchmarks", "odlib-demo")
    source = shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=skipped)
    sources = {
        f"odlib/{path.relative_to(source)}" for name in ("flows", "tasks") for path in (source / name).glob("*.py")
    }
    sources |= {str(path.relative_to(source)) for path in (source / "odlib").rglob("*.*")}
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("odlib-*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == sources
        wheel.extractall(site := tmp_path / "site")

    for name in "flows", "tasks":
        (site / name).mkdir()
        (site / name / "__init__.py").write_text("raise SystemExit('the package of the user was imported')")
    program = "import odlib.flows.demo as demo; print(demo.__file__)"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=site, text=True).startswith(str(site))


def test_imports_point_one_way():
    """The library never imports Prefect, the tasks or the flows, and the tasks never import the flows."""
    banned = {"odlib": ("prefect", "odlib.tasks", "odlib.flows"), "tasks": ("odlib.flows",)}
    for folder, modules in banned.items():
        paths = [path for path in (ROOT / folder).rglob("*.py") if path.name != "__main__.py"]
        assert len(paths) > 5
        for path in paths:
            text = path.read_text("utf-8")
            assert not [name for name in modules if f"from {name}" in text or f"import {name}" in text], path
