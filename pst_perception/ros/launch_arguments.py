"""A launch file's arguments: a few of its own, and every parameter of its node.

`ros2 launch` runs in ROS's own Python, which may lack torch and pydantic. So the parameters come from config/.
"""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from ament_index_python.packages import get_package_share_directory
from launch.logging import get_logger

CONFIG = Path(get_package_share_directory("pst_perception"), "config")
OWN = {
    "params_file": ("", "A parameter file. Arguments override it."),
    "namespace": ("pst", "The namespace of the node and its topics."),
    "bag": ("", "A bag to play into the node."),
    "rviz": ("false", "Whether to open RViz."),
    "rviz_frame": ("", "RViz's fixed frame, from tf. Default: an upright view from the sensor, which needs no tf."),
    "use_sim_time": ("", "Whether to follow /clock. Default: true with a bag, otherwise from the parameters."),
}
SHARED = ("use_sim_time", "device")  # They describe the machine, so every include inherits them.
TYPO = 0.85  # A name at least this similar to one of ours is taken for a slip.
log = get_logger("pst_perception")


class _Taken(str):
    """A value that one of our launch files has used. To the parent it is the same text."""


def parameters(task: str) -> dict[str, Any]:
    """The node's parameters, with their defaults."""
    return yaml.safe_load(_config(task))["/**"]["ros__parameters"]


def arguments(task: str) -> dict[str, tuple[str, str]]:
    """Each argument's default and description."""
    described = {}
    for comment, name, default in re.findall(r"((?:^ +#.*\n)+) +(\w+): (.*)", _config(task), re.MULTILINE):
        text = " ".join(line.strip().removeprefix("# ") for line in comment.splitlines())
        described[name] = ("", f"{text} Default: from params_file, or else {default}.")
    return OWN | described


def take_arguments(task: str, configurations: dict[str, Any]) -> dict[str, str]:
    """The value of each argument.

    Launch leaves an include's arguments in its parent's scope. So they are marked, and the next include passes over
    them unless they are given again.
    """
    given = {name: default for name, (default, _) in arguments(task).items()}
    for name, value in list(configurations.items()):
        if name not in given:
            if not isinstance(value, _Taken) and (close := get_close_matches(name, given, 1, TYPO)):
                log.warning(f"The {task} node has no argument '{name}'. Did you mean '{close[0]}'?")
        elif isinstance(value, _Taken):
            log.info(f"The {task} node doesn't inherit {name}:={value} from an earlier include.")
        else:
            given[name] = value
            if value and name not in SHARED:
                configurations[name] = _Taken(value)
    return given


def overrides(task: str, given: dict[str, str]) -> dict[str, Any]:
    """The parameters that arguments set. Single values stay text, which the node converts and checks."""
    values: dict[str, Any] = {}
    for name, default in parameters(task).items():
        if given[name]:
            values[name] = _numbers(name, given[name]) if isinstance(default, list) else given[name]
    return values


def switch(name: str, text: str) -> bool:
    if text.lower() not in ("true", "yes", "on", "1", "false", "no", "off", "0", ""):
        raise ValueError(f"{name} must be true or false, not '{text}'")
    return text.lower() in ("true", "yes", "on", "1")


def _numbers(name: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.strip("[] ").split(",")]
    except ValueError:
        raise ValueError(f"{name} must be a list of numbers such as [1, 2.5, 3], not '{text}'") from None


def _config(task: str) -> str:
    return (CONFIG / f"{task}.yaml").read_text(encoding="utf-8")
