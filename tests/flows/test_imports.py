import subprocess
import sys

PROGRAM = """
import sys
from odlib.tasks.imports import import_libraries, unused_libraries_late

with unused_libraries_late():
    import_libraries()
assert "great_expectations" in sys.modules and not {"scipy.stats", "altair"} & set(sys.modules)

from great_expectations.expectations.core import expect_column_kl_divergence_to_be_less_than as divergence
from scipy import stats

assert divergence.stats.entropy is stats.entropy
"""


def test_great_expectations_gets_its_unused_libraries_only_once_it_uses_them():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
