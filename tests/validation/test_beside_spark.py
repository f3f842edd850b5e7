import subprocess
import sys
from importlib.util import find_spec

import pytest


@pytest.mark.skipif(find_spec("grpc") is not None, reason="with gRPC, Spark Connect can be imported")
def test_an_installed_spark_cannot_end_the_process_as_great_expectations_is_imported(tmp_path):
    (connect := tmp_path / "pyspark/sql/connect").mkdir(parents=True)
    for package in connect.parent, connect.parent.parent:
        (package / "__init__.py").touch()
    (connect / "__init__.py").write_text("raise SystemExit(0)")
    code = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import odlib.validation.engine; print('imported')"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "imported\n"
