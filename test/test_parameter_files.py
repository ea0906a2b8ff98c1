"""`--params-file` takes one node's section, as ROS does."""

from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pst_perception.cli.options import read_parameters
from pst_perception.errors import PstError
from pst_perception.stream.settings import NODE_SETTINGS

CONFIG = Path(__file__).resolve().parents[1] / "config"
AMCL = ("amcl", "alpha1: 0.2, max_beams: 60, date: 2024-13-01")
MANAGER = ("lifecycle_manager", "autostart: false, node_names: [amcl]")


def write(folder, sections):
    path = folder / "robot.yaml"
    path.write_text("".join(f"{name}:\n  ros__parameters: {{{values}}}\n" for name, values in sections))
    return path


@pytest.mark.parametrize("task", NODE_SETTINGS)
def test_the_shipped_files_give_their_values(task):
    path = CONFIG / f"{task}.yaml"
    assert read_parameters(path, None) == yaml.safe_load(path.read_bytes())["/**"]["ros__parameters"]


@pytest.mark.parametrize(
    "sections",
    [
        [("/pst/action", "roll: 5"), AMCL, MANAGER],
        [("/**", "roll: 5, use_sim_time: true"), AMCL],
        [("/**", "roll: 5, robot_radius: 0.3"), AMCL],
        [("/**", "roll: 1"), ("/front/action", "roll: 5")],
        [("/front/action", "roll: 1"), ("/**", "roll: 5")],
        [("/**/action", "roll: 1"), ("/front/*", "roll: 2"), ("front/action", "roll: 5")],
        [("/*/action", "roll: 5"), ("/**/amcl", "alpha1: 0.2")],
        [("/front/**", "roll: 5"), AMCL],
        [("/**", "roll: 5"), ("/**", "use_sim_time: true")],
        [("gestures", "roll: 5")],
        [("/pst/action", "roll: 5, start_type_description_service: true, qos_overrides: {/tf: {depth: 1}}")],
    ],
)
def test_our_only_node_is_found(tmp_path, sections):
    assert {"model": "action"} | read_parameters(write(tmp_path, sections), None) == {"model": "action", "roll": 5}


@pytest.mark.parametrize(
    ("names", "choices"),
    [
        (["/front/action", "/rear/action"], "/front/action, /rear/action"),
        (["/pst/action", "/pst/segmentation"], "/pst/action, /pst/segmentation"),
        (["/front/action", "/rear/gestures"], "/front/action, /rear/gestures"),
        (["/front/**", "/rear/**"], "/front/action, /rear/action"),
        (["/**", "lidar_filter"], "/lidar_filter, /pst/action"),
    ],
)
def test_between_several_nodes_the_user_chooses(tmp_path, names, choices):
    path = write(tmp_path, [(name, f"max_range: {number}") for number, name in enumerate(names, 1)])
    with pytest.raises(PstError, match=f"-p node:=NAME: {choices}$"):
        read_parameters(path, None)
    assert {read_parameters(path, [f"node:={node}"])["max_range"] for node in choices.split(", ")} == {1, 2}


def test_a_node_gets_its_own_values_and_model(tmp_path):
    (path := tmp_path / "robot.yaml").write_text(
        "front:\n  action: {ros__parameters: &near {max_range: 6.0}}\n  segmentation: {ros__parameters: {<<: *near}}\n"
        "rear:\n  action: {ros__parameters: {roll: 180.0}}\n"
    )
    assert read_parameters(path, ["node:=front/action", "pitch:=3"]) == {"model": "action", "max_range": 6, "pitch": 3}
    assert read_parameters(path, ["node:=/front/segmentation"]) == {"model": "lidar-seg", "max_range": 6}


@pytest.mark.parametrize(
    ("sections", "assignments", "cause"),
    [
        ([AMCL, MANAGER], [], "no section for /pst/action.* /amcl, /lifecycle_manager"),
        ([("/**", "roll: 1"), ("/front/action", "roll: 2")], ["node:=/frnt/action"], "no section for /frnt/action"),
        ([("/**", "max_rnage: 1"), AMCL], [], "Did you mean 'max_range'"),
        ([("/**", "topic: 2024-13-01")], [], "line 2: topic is no valid YAML"),
        ([("/**", "roll: [")], [], "no valid YAML"),
        ([("/**", "1: 2")], [], "no parameter '1'"),
        ([("/**", "a: &loop {b: *loop}")], [], "no valid YAML"),
        ([], [], "sets nothing"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, sections, assignments, cause):
    with pytest.raises(PstError, match=cause):
        NODE_SETTINGS["action"].parse(read_parameters(write(tmp_path, sections), assignments))


@given(
    st.sampled_from(["roll", "topic", "crop_min"]),
    st.sampled_from(
        ["2024-13-01", "0x_", "!!int a", "!!bool a", "!!timestamp a", "=", "[" * 999, "&a [*a]", "{[1]: 2}"]
    ),
    st.booleans(),
)
def test_a_bad_value_is_one_line(tmp_path_factory, name, text, in_file):
    path = write(tmp_path_factory.mktemp("params"), [("/**", f"{name}: {text}")])
    arguments = (path, None) if in_file else (None, [f"{name}:={text}"])
    with pytest.raises(PstError) as caught:
        NODE_SETTINGS["action"].parse(read_parameters(*arguments))
    assert "\n" not in str(caught.value)
