"""Options that several commands share. Heavy modules are imported late, so that --help and doctor need none."""

from __future__ import annotations

from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
import yaml
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from pst_perception.errors import PstError

if TYPE_CHECKING:
    from pst_perception.stream.action import ActionStream

out, err = (Console(stderr=stderr, markup=False, highlight=False, emoji=False) for stderr in (False, True))


class Device(str, Enum):
    auto = "auto"
    cuda = "cuda"
    cpu = "cpu"


class Split(str, Enum):
    test = "test"
    train = "train"
    all = "all"


class Scene(str, Enum):
    clean = "clean"
    room = "room"
    pair = "pair"
    untrimmed = "untrimmed"
    idle = "idle"


BagArgument = Annotated[Path, typer.Argument(help="A ROS 2 bag's folder, or a .mcap, .db3 or ROS 1 .bag file.")]
ModelOption = Annotated[str | None, typer.Option(help="A shipped name or a model file.", show_default="action")]
TopicOption = Annotated[str | None, typer.Option(help="The cloud topic, if the bag has several.")]
DeviceOption = Annotated[Device, typer.Option(help="Where the network runs.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace outputs that exist.")]
SplitOption = Annotated[Split, typer.Option(help="Which of a data set's videos.")]
SceneOption = Annotated[
    Scene,
    typer.Option(
        help="How a data set's videos are shown: as they are, alone or in pairs in simulated rooms, "
        "joined by idle stretches, or with no action at all."
    ),
]
ParamsFileOption = Annotated[Path | None, typer.Option(help="A parameter file, as the node takes it.")]
ParamOption = Annotated[
    list[str] | None,
    typer.Option("--param", "-p", metavar="NAME:=VALUE", help="Set a parameter of the node."),
]


def progress() -> Progress:
    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    return Progress(*columns, console=err, transient=True, disable=not err.is_terminal)


def read_parameters(file: Path | None, assignments: list[str] | None) -> dict[str, Any]:
    values: dict[str, Any] = {}
    try:
        if file and not (values := _ros_parameters(yaml.safe_load(file.read_bytes()))):
            raise PstError(f"{file} sets nothing under a key 'ros__parameters'")
        for assignment in assignments or ():
            name, equals, text = assignment.partition("=")
            if not equals:
                raise PstError(f"'{assignment}' sets no parameter. Write NAME:=VALUE.")
            values[name.removesuffix(":")] = yaml.safe_load(text) if text else ""
    except yaml.YAMLError as error:
        raise PstError(f"the parameters are no valid YAML: {error}") from None
    values.pop("use_sim_time", None)
    return values


def _ros_parameters(tree: Any) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, branch in tree.items() if isinstance(tree, dict) else ():
        values |= branch if key == "ros__parameters" and isinstance(branch, dict) else _ros_parameters(branch)
    return values


def open_stream(model: str | None, device: Device, parameters: dict[str, Any]) -> ActionStream:
    """The stream that a node with these parameters would run."""
    from pst_perception.ops.cpu import set_threads
    from pst_perception.ops.device import choose_device
    from pst_perception.stream.action import ActionStream
    from pst_perception.stream.model import load_model
    from pst_perception.stream.settings import ActionNodeSettings

    settings = ActionNodeSettings.parse(parameters)
    set_threads(settings.threads)
    chosen = choose_device(settings.device if device is Device.auto else device.value)
    stream = ActionStream(load_model(model or settings.model, chosen), settings)
    stream.warm_up()
    return stream
