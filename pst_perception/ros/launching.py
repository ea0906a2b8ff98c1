"""What the launch files start: a task's node, and if asked a bag player and RViz."""

from pathlib import Path
from typing import Any

import yaml
from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription
from pst_perception.ros.transport import executable

CONFIG = Path(get_package_share_directory("pst_perception"), "config")


def describe(task: str) -> LaunchDescription:
    arguments = {
        "topic": ("", "The PointCloud2 topic, or several with commas between. Default: from the parameters."),
        "model": ("", "A shipped model's name, or the path of a model file. Default: from the parameters."),
        "device": ("", "auto, cuda or cpu. Default: from the parameters."),
        "params_file": (str(CONFIG / f"{task}.yaml"), "A parameter file. The three arguments above override it."),
        "namespace": ("pst", "The namespace of the node and its topics."),
        "bag": ("", "A bag to play into the node."),
        "rviz": ("false", "Whether to open RViz."),
        "rviz_frame": ("camera_link" if task == "action" else "base_link", "RViz's fixed frame."),
        "use_sim_time": ("", "Whether to follow /clock. Default: true with a bag, otherwise from the parameters."),
    }
    declared = [
        DeclareLaunchArgument(name, default_value=value, description=text) for name, (value, text) in arguments.items()
    ]
    start = OpaqueFunction(function=lambda context: _actions(task, context.launch_configurations))
    return LaunchDescription([*declared, start])


def _actions(task: str, given: dict[str, str]) -> list[Any]:
    file, bag = Path(given["params_file"]).expanduser(), given["bag"]
    if not file.is_file():
        raise FileNotFoundError(f"params_file {file} doesn't exist")
    overrides = {
        name: ParameterValue(given[name], value_type=str) for name in ("topic", "model", "device") if given[name]
    }
    clock = {"use_sim_time": yaml.safe_load(given["use_sim_time"] or "true")} if given["use_sim_time"] or bag else {}
    common = {"namespace": given["namespace"], "output": "screen"}
    parameters = [file, overrides | clock]
    actions = [
        Node(package="pst_perception", executable=f"{task}_node", parameters=parameters, on_exit=Shutdown(), **common)
    ]
    if bag:
        node = f"/{given['namespace'].strip('/')}/{task}"
        command = [str(executable("pst")), "play", str(Path(bag).expanduser()), "--node", node]
        actions.append(ExecuteProcess(cmd=command, output="screen", on_exit=_stop_on_error))
    if yaml.safe_load(given["rviz"]):
        cloud = [("/camera/depth/color/points", given["topic"].split(",")[0])] if given["topic"] else []
        layout = ["-d", str(CONFIG / f"{task}.rviz"), "-f", given["rviz_frame"]]
        actions.append(
            Node(package="rviz2", executable="rviz2", arguments=layout, remappings=cloud, parameters=[clock], **common)
        )
    return actions


def _stop_on_error(event: Any, context: Any) -> list[Any]:
    return [Shutdown()] if event.returncode else []
