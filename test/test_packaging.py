import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from packaging.requirements import Requirement

from pst_perception.errors import PstError, pip_command
from pst_perception.ops.device import choose_device, cuda_problem

from helpers import cloud_bag, cut_out, pst, stamped

ROOT = Path(__file__).resolve().parents[1]


def without(modules, *arguments, path=None):
    """Run `pst` in a Python that lacks `modules`."""
    script = f"import sys; sys.modules |= dict.fromkeys({modules}); from pst_perception.entry import pst; pst()"
    environment = os.environ | ({"PYTHONPATH": str(path)} if path else {})
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd="/", env=environment)


def test_a_wheel_runs_the_shipped_model_without_ros(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "install", "log"))
    pip = [sys.executable, "-m", "pip", "-q"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, source], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", *tmp_path.glob("*.whl")], check=True)
    bag = cloud_bag(tmp_path / "bag", stamped(cut_out()))
    result = without(["rclpy"], "run", bag, "-o", tmp_path / "out", path=tmp_path / "site")
    assert "side_kick" in result.stdout, result.stderr
    assert (tmp_path / "site/share/ament_index/resource_index/packages/pst_perception").exists()
    version = ElementTree.parse(ROOT / "package.xml").findtext("version")
    assert (tmp_path / f"site/pst_perception-{version}.dist-info").is_dir()
    for name in ("*.cu", "*.html", "*.yaml"):
        assert len(list((tmp_path / "site").rglob(name))) == len(list((ROOT / "pst_perception").rglob(name)))


def test_colcon_installs_every_folder_of_the_package():
    listed = re.search(r"foreach\(part (.*)\)", (ROOT / "CMakeLists.txt").read_text())[1].split()
    assert listed == sorted(path.name for path in (ROOT / "pst_perception").glob("[!_]*") if path.is_dir())


def test_a_missing_module_names_the_interpreter():
    for result in (without(["torch"], "run", "bag"), without(["typer"], "--help")):
        assert result.returncode == 1
        assert result.stderr.startswith(f"error: {sys.executable} has no module")
    assert f"Run: {sys.executable} -m pip install torch" in without(["torch"], "doctor").stdout


@pytest.mark.parametrize(
    ("module", "error", "expected"),
    [
        ("numba", "AttributeError('coverage.types has no Tracer')", r"numba +BROKEN .*Tracer.* 'coverage>=7\.6\.1'"),
        ("torch", "OSError('libcudnn.so.9 is missing')", r"torch +BROKEN .*libcudnn"),
        ("cupy", "RuntimeError('no driver')", r"CuPy +BROKEN .*no driver"),
        ("rclpy", "ImportError('for another Python')", r"ROS 2 +BROKEN .*another Python"),
        ("typer", "ImportError('click is too old')", r"error: a library .* is broken .*click"),
    ],
)
def test_doctor_names_a_broken_library_without_a_traceback(tmp_path, module, error, expected):
    (tmp_path / f"{module}.py").write_text(f"raise {error}")
    slow = [name for name in ("torch", "numba", "sklearn") if name != module]
    result = without(slow, "doctor", path=os.pathsep.join([str(tmp_path), *sys.path]))
    assert re.search(expected, result.stdout + result.stderr)
    assert "Traceback" not in result.stderr
    assert result.returncode == 1


def test_advice_to_install_keeps_numpys_major_version():
    assert pip_command("cupy-cuda12x").endswith(f" -m pip install cupy-cuda12x 'numpy=={np.__version__[0]}.*'")


def test_the_requirements_keep_jetpacks_torch_and_replace_apts_coverage():
    text = "".join((ROOT / name).read_text() for name in ("requirements.txt", "scripts/requirements-dev.txt"))
    requirements = [Requirement(line) for line in text.splitlines() if line[0] not in "#-"]

    def accepted(name, version):
        on_jetson = [
            one for one in requirements if not one.marker or one.marker.evaluate({"platform_machine": "aarch64"})
        ]
        return all(one.specifier.contains(version, prereleases=True) for one in on_jetson if one.name == name)

    assert accepted("torch", "2.5.0a0+872d972e41.nv24.8")
    assert not accepted("torch", "2.4.1")
    assert accepted("coverage", "7.6.1")
    assert not accepted("coverage", "7.6.0")


def test_doctor_checks_the_kernels():
    assert re.search(r"CPU kernels +match their twins", pst("doctor"))


def test_cuda_never_falls_back(caplog):
    if not cuda_problem():
        pytest.skip("this machine has a GPU")
    with pytest.raises(PstError, match="can't be used"):
        choose_device("cuda")
    caplog.set_level("INFO")
    assert choose_device("auto").type == "cpu"
    assert cuda_problem() in caplog.text


def test_the_defaults_and_the_reference_are_the_settings():
    for path, text in runpy.run_path(ROOT / "scripts/reference.py")["render"]().items():
        assert path.read_text(encoding="utf-8") == text, "run scripts/reference.py"


def test_package_xml_names_every_ros_package_that_is_imported():
    named = {element.text for element in ElementTree.parse(ROOT / "package.xml").getroot()}
    code = "".join(
        path.read_text(encoding="utf-8")
        for folder in ("pst_perception", "launch")
        for path in (ROOT / folder).rglob("*.py")
    )
    imported = set(re.findall(r"^from (\w+_(?:msgs|srvs|interfaces|python)|rclpy|launch\w*)\b", code, re.MULTILINE))
    assert {"rclpy", "launch_ros"} < imported <= named
