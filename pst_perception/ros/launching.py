"""What the launch files start: a task's node, and if asked a bag player and RViz."""

import atexit
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import yaml
from launch.actions import DeclareLaunchArgument, ExecuteProcess, GroupAction, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.utilities import make_namespace_absolute, prefix_namespace

from launch import LaunchContext, LaunchDescription
from pst_perception.ros.launch_arguments import CONFIG, arguments, overrides, parameters, switch, take_arguments
from pst_perception.ros.transport import USUAL_TOPICS, VIEW_TF, executable


def describe(task: str) -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments(task).items()
    ]
    # In a group of their own they show in --show-args, and their defaults don't reach a parent.
    return LaunchDescription([OpaqueFunction(function=_start, args=[task]), GroupAction(declared)])


def _start(context: LaunchContext, task: str) -> list[Any]:
    given = take_arguments(task, context.launch_configurations)
    pushed = context.launch_configurations.get("ros_namespace")
    namespace = make_namespace_absolute(prefix_namespace(pushed, given["namespace"]))
    clock = {}
    if given["use_sim_time"] or given["bag"]:
        clock["use_sim_time"] = switch("use_sim_time", given["use_sim_time"] or "true")
    actions = [OpaqueFunction(function=_drop_foreign_parameters, args=[task]), _node(task, namespace, given, clock)]
    if given["bag"]:
        actions.append(_player(prefix_namespace(namespace, task), given["bag"]))
    if switch("rviz", given["rviz"]):
        actions.append(_rviz(task, namespace, given, clock))
    return [GroupAction(actions)]


def _drop_foreign_parameters(context: LaunchContext, task: str) -> None:
    """A parent's SetParameter reaches every node, also with names that are meant for others."""
    known = {*parameters(task), "use_sim_time"}
    inherited = context.launch_configurations.get("global_params", [])
    kept = [one for one in inherited if not isinstance(one, tuple) or one[0] in known]
    context.launch_configurations["global_params"] = kept


def _node(task: str, namespace: str, given: dict[str, str], clock: dict[str, bool]) -> Node:
    files = []
    if given["params_file"]:
        files.append(Path(given["params_file"]).expanduser())
        if not files[0].is_file():
            raise FileNotFoundError(f"params_file {files[0]} doesn't exist")
    if values := overrides(task, given) | clock:
        files.append(_overriding_file(values))
    return Node(
        package="pst_perception",
        executable=f"{task}_node",
        namespace=namespace,
        parameters=files,
        remappings=[("auto", USUAL_TOPICS[task])] if given["bag"] else None,  # Wait for the bag; take no live sensor.
        output="screen",
        on_exit=Shutdown(),
    )


def _overriding_file(values: dict[str, Any]) -> Path:
    """ROS applies sections in the order that their names first appear, so only a new name is sure to win."""
    with NamedTemporaryFile("w", prefix="pst_arguments_", suffix=".yaml", encoding="utf-8", delete=False) as file:
        yaml.safe_dump({"/**/**": {"ros__parameters": values}}, file, allow_unicode=True)
    path = Path(file.name)
    atexit.register(path.unlink, missing_ok=True)
    return path


def _player(node: str, bag: str) -> ExecuteProcess:
    command = [str(executable("pst")), "play", str(Path(bag).expanduser()), "--node", node]
    return ExecuteProcess(cmd=command, output="screen", on_exit=_stop_on_error)


def _stop_on_error(event: Any, context: LaunchContext) -> list[Any]:
    return [Shutdown()] if event.returncode else []


def _rviz(task: str, namespace: str, given: dict[str, str], clock: dict[str, bool]) -> Node:
    layout = ["-d", str(CONFIG / f"{task}.rviz")]
    tf = VIEW_TF
    if given["rviz_frame"]:
        layout += ["-f", given["rviz_frame"]]
        tf = "" if given["tf_topic"] == "auto" else given["tf_topic"]
    return Node(
        package="rviz2",
        executable="rviz2",
        namespace=namespace,
        arguments=layout,
        # The first rule wins, and these come before a parent's SetRemap, as `remappings` don't.
        ros_arguments=["-r", f"/tf:={tf}", "-r", f"/tf_static:={tf}_static"] if tf else None,
        parameters=[clock] if clock else None,
        output="screen",
    )
