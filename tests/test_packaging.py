"""Both distributions build, and work from empty environments."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.servers import CLEAN_ENVIRONMENT, Server

ROOT = Path(__file__).parents[1]
CLIENT = ROOT / "clients" / "python"
UV = Path(sys.executable).with_name("uv")


def installed(source, folder):
    """An environment with nothing but this distribution, whose wheel is built from its source distribution."""
    if not UV.exists():
        pytest.skip("uv is not installed beside this Python")
    subprocess.run([UV, "build", "--quiet", "--out-dir", folder, source], check=True)
    (wheel,) = folder.glob("*.whl")
    environment = folder / "environment"
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, environment], check=True)
    locked = ["--constraints", ROOT / "requirements.lock"]
    subprocess.run([UV, "pip", "install", "--quiet", "--python", environment, *locked, wheel], check=True)
    return environment


def lend_kernels(environment):
    """Spare an installation minutes of compiling. It takes a kernel only if its own source is the same."""
    (packages,) = environment.glob("lib/*/site-packages")
    for kernel in (ROOT / "service").rglob("*.kernel"):
        copy = packages / kernel.relative_to(ROOT / "service")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(kernel, copy)


def test_the_light_client_runs_the_readme_against_the_full_distribution(tmp_path):
    light, full = installed(CLIENT, tmp_path / "light"), installed(ROOT, tmp_path / "full")
    assert sum(path.stat().st_size for path in (light / "lib").rglob("*") if path.is_file()) < 120e6
    assert not list(light.glob("lib/*/site-packages/equiquant"))
    lend_kernels(full)

    examples = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.DOTALL | re.MULTILINE)
    with Server(tmp_path / "server", command=full / "bin" / "equiquant") as server:
        variables = CLEAN_ENVIRONMENT | {"EQUIQUANT_SERVER": server.address}
        for environment in (light, full):
            command = [environment / "bin" / "python", "-c", "\n".join(examples)]
            subprocess.run(command, cwd=tmp_path, env=variables, check=True)
        with server.client() as client:
            assert client.map("mic").info().learned["observed"] > 0


def test_the_two_distributions_agree_on_versions():
    light, full = (tomllib.loads((folder / "pyproject.toml").read_text())["project"] for folder in (CLIENT, ROOT))
    assert (light["version"], light["requires-python"]) == (full["version"], full["requires-python"])
    assert set(light["dependencies"]) < set(full["dependencies"])


def test_the_node_package_and_the_manual_name_the_same_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    as_semver = version.replace(".dev", "-dev.")
    node = ROOT / "clients" / "node"
    package, lock = (json.loads((node / name).read_text()) for name in ("package.json", "package-lock.json"))
    assert package["version"] == lock["version"] == lock["packages"][""]["version"] == as_semver
    assert f"equiquant-client-{as_semver}.tgz" in (ROOT / "docs" / "node.md").read_text()


@pytest.mark.parametrize("kind", ["scalar", "vector"])
def test_warm_up_needs_no_import_but_the_packages(kind):
    subprocess.run([sys.executable, "-c", f"import equiquant; equiquant.{kind}.warm_up"], check=True)
