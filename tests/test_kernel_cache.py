"""A cached kernel is used only while it is whole, and was compiled from the code that is installed."""

import pkgutil
import subprocess
import sys

import grimp
import pytest

import equiquant
from equiquant.jit.cache import modules_reached

CALLEE = """
from equiquant.jit import kernel
from equiquant_sample.constants import FACTOR

@kernel()
def scaled(x):
    return FACTOR * x + 0
"""
CALLER = """
from equiquant.jit import kernel
from equiquant_sample.callee import scaled

@kernel()
def answer(x):
    return scaled(x)
"""


@pytest.fixture
def package(tmp_path):
    """A kernel that calls one in another file, which reads a constant from a third. It has been run once."""
    folder = tmp_path / "equiquant_sample"
    folder.mkdir()
    for name, source in {"__init__": "", "constants": "FACTOR = 2", "callee": CALLEE, "caller": CALLER}.items():
        (folder / f"{name}.py").write_text(source)
    assert run(folder) == (20, "compiled")
    return folder


def run(package):
    """The kernel's answer for 10 in a new process, and where its machine code came from."""
    script = "from equiquant_sample.caller import answer; print(answer(10), len(answer.stats.cache_hits))"
    printed = subprocess.check_output([sys.executable, "-B", "-c", script], cwd=package.parent)
    answer, hits = map(int, printed.split())
    return answer, "cached" if hits else "compiled"


def test_a_change_in_another_file_reaches_a_kernel(package):
    assert run(package) == (20, "cached")
    (package / "callee.py").write_text(CALLEE.replace("+ 0", "+ 1"))
    assert run(package) == (21, "compiled")
    (package / "constants.py").write_text("FACTOR = 3")
    assert run(package) == (31, "compiled")


def test_a_damaged_cache_is_compiled_again_and_mended(package):
    callee, caller = sorted(package.rglob("*.kernel"))
    callee.write_bytes(b"")
    content = bytearray(caller.read_bytes())
    content[len(content) // 2] ^= 1
    caller.write_bytes(content)
    assert run(package) == (20, "compiled")
    assert run(package) == (20, "cached")


def test_a_cache_that_cannot_be_written_stops_nothing(package):
    for path in list(package.rglob("*.kernel")):
        path.unlink()
        path.mkdir()
    assert run(package) == (20, "compiled")
    assert not list(package.rglob("*.partial"))


def test_every_import_of_the_numerics_is_followed():
    graph = grimp.build_graph("equiquant", "equiquant_api", exclude_type_checking_imports=True, cache_dir=None)
    numerics = ("equiquant.scalar", "equiquant.vector", "equiquant.clean", "equiquant.simd", "equiquant.distribution")
    modules = [found.name for found in pkgutil.walk_packages(equiquant.__path__, "equiquant.")]
    for module in modules:
        if module.startswith(numerics):
            assert graph.find_upstream_modules(module) <= modules_reached(module), module
