"""Starts the action node, and if asked a bag player and RViz."""

from pathlib import Path

import yaml
from ament_index_python.packages import get_package_prefix, get_package_share_directory
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription

CONFIG = Path(get_package_share_directory("pst_perception"), "config")
ARGUMENTS = {
    "topic": ("", "The PointCloud2 topic, or several with commas between. Default: from the parameters."),
    "model": ("", "A shipped model's name, or the path of a model file. Default: from the parameters."),
    "device": ("", "auto, cuda or cpu. Default: from the parameters."),
    "params_file": (str(CONFIG / "action.yaml"), "A parameter file. The three arguments above override it."),
    "namespace": ("pst", "The namespace of the node and its topics."),
    "bag": ("", "A bag to play into the node."),
    "rviz": ("false", "Whether to open RViz."),
    "use_sim_time": (
        "",
        "Whether to follow /clock. Default: true with a bag, otherwise from the parameters.",
    ),
}


def start(context):
    given = {name: context.launch_configurations[name] for name in ARGUMENTS}
    file, bag = Path(given["params_file"]).expanduser(), given["bag"]
    if not file.is_file():
        raise FileNotFoundError(f"params_file {file} doesn't exist")
    overrides = {
        name: ParameterValue(given[name], value_type=str) for name in ("topic", "model", "device") if given[name]
    }
    clock = {"use_sim_time": yaml.safe_load(given["use_sim_time"] or "true")} if given["use_sim_time"] or bag else {}
    common = {"namespace": given["namespace"], "output": "screen"}
    node = Node(
        package="pst_perception",
        executable="action_node",
        parameters=[file, overrides | clock],
        on_exit=Shutdown(),
        **common,
    )
    actions = [node]
    if bag:
        pst = Path(get_package_prefix("pst_perception"), "lib", "pst_perception", "pst")
        command = [
            str(pst),
            "play",
            str(Path(bag).expanduser()),
            "--node",
            f"/{given['namespace'].strip('/')}/action",
        ]
        stop_on_error = lambda event, _: [Shutdown()] if event.returncode else []  # noqa: E731
        actions.append(ExecuteProcess(cmd=command, output="screen", on_exit=stop_on_error))
    if yaml.safe_load(given["rviz"]):
        cloud = [("/camera/depth/color/points", given["topic"].split(",")[0])] if given["topic"] else []
        layout = ["-d", str(CONFIG / "action.rviz")]
        actions.append(
            Node(
                package="rviz2",
                executable="rviz2",
                arguments=layout,
                remappings=cloud,
                parameters=[clock],
                **common,
            )
        )
    return actions


def generate_launch_description():
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=start)])
