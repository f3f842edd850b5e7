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
    program = "import odlib.cli.demo as demo; print(demo.__file__)"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=site, text=True).startswith(str(site))
