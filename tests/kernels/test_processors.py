"""The kernels that choose their instructions by the processor pass their tests on lesser ones too."""

import os
import subprocess
import sys

import pytest
from numba.core.codegen import get_host_cpu_features

CHECKS = """
from tests.kernels import test_byte_distances, test_oblivious
test_byte_distances.test_distances_are_those_between_the_rounded_ranks()
test_oblivious.test_the_kernel_sums_each_trees_leaf()
"""


@pytest.mark.parametrize("features", [[], ["+avx2"], ["+avx512bw"]], ids=str)
def test_with_fewer_instructions(features):
    if not set(features) <= set(get_host_cpu_features().split(",")):
        pytest.skip("this processor lacks them")
    processor = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ",".join(features)}
    subprocess.run([sys.executable, "-c", CHECKS], env=os.environ | processor, check=True)
