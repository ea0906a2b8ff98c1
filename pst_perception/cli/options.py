"""Options that several commands share. Heavy modules are imported late, so that --help and doctor need none."""

from __future__ import annotations

import json
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
import yaml
from rich import box, table
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from pst_perception.errors import PstError
from pst_perception.files import replacing

if TYPE_CHECKING:
    from pst_perception.evaluation.tables import Table
    from pst_perception.stream.base import Stream
    from pst_perception.stream.model import AnyModel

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
    irregular = "irregular"
    mirrored = "mirrored"


class Protocol(str, Enum):
    subject_60 = "60-subject"
    view_60 = "60-view"
    subject_120 = "120-subject"
    setup_120 = "120-setup"


BagArgument = Annotated[Path, typer.Argument(help="A ROS 2 bag's folder, or a .mcap, .db3 or ROS 1 .bag file.")]
ModelOption = Annotated[str | None, typer.Option(help="A shipped name or a model file.", show_default="action")]
TopicOption = Annotated[str | None, typer.Option(help="The cloud topic, if the bag has several.")]
DeviceOption = Annotated[Device, typer.Option(help="Where the network runs.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace outputs that exist.")]
SplitOption = Annotated[Split, typer.Option(help="Which part of a data set.")]
ProtocolOption = Annotated[Protocol, typer.Option(help="How NTU RGB+D is split.")]
JsonOption = Annotated[Path | None, typer.Option("--json", help="Write the figures as JSON.")]
SeedOption = Annotated[int, typer.Option(min=0, help="Seeds the weights, the batches and the augmentation.")]
SceneOption = Annotated[
    Scene,
    typer.Option(
        help="How a data set's videos are shown: as they are, alone or in pairs in simulated rooms, "
        "joined by idle stretches, with no action at all, with a third of the frames lost, or mirrored."
    ),
]
ParamsFileOption = Annotated[Path | None, typer.Option(help="A parameter file, as the node takes it.")]
ParamOption = Annotated[
    list[str] | None,
    typer.Option("--param", "-p", metavar="NAME:=VALUE", help="Set a parameter of the node."),
]


def model_file(name: str | None) -> Path | None:
    """The user's file, unless `name` is a shipped model's."""
    return Path(name) if name and Path(name).is_file() else None


def progress() -> Progress:
    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    return Progress(*columns, console=err, transient=True, disable=not err.is_terminal)


def show(figures: Table) -> None:
    columns = (table.Column(name, justify="right" if i else "left") for i, name in enumerate(figures.header))
    drawn = table.Table(*columns, title=figures.title, box=box.SIMPLE_HEAD)
    for row in figures.rows:
        drawn.add_row(*row)
    if figures.rows:
        out.print(drawn)


def write_json(path: Path | None, figures: Any) -> None:
    if path:
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(figures, indent=2, ensure_ascii=False), encoding="utf-8")


def assigned(assignments: list[str] | None) -> dict[str, Any]:
    values = {}
    for assignment in assignments or ():
        name, equals, text = assignment.partition("=")
        if not equals:
            raise PstError(f"'{assignment}' sets nothing. Write NAME:=VALUE.")
        try:
            values[name.removesuffix(":")] = yaml.safe_load(text) if text else ""
        except yaml.YAMLError as error:
            raise PstError(f"the value of {name.removesuffix(':')} is no valid YAML: {error}") from None
    return values


def read_parameters(file: Path | None, assignments: list[str] | None) -> dict[str, Any]:
    values: dict[str, Any] = {}
    try:
        if file and not (values := _ros_parameters(yaml.safe_load(file.read_bytes()))):
            raise PstError(f"{file} sets nothing under a key 'ros__parameters'")
    except yaml.YAMLError as error:
        raise PstError(f"{file} is no valid YAML: {error}") from None
    values.pop("use_sim_time", None)
    return values | assigned(assignments)


def _ros_parameters(tree: Any) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, branch in tree.items() if isinstance(tree, dict) else ():
        values |= branch if key == "ros__parameters" and isinstance(branch, dict) else _ros_parameters(branch)
    return values


def open_model(name: str | None, parameters: dict[str, Any]) -> AnyModel:
    """A person detector runs inside the action stream, so naming one sets `people_model` in `parameters`."""
    from pst_perception.stream.model import load_model

    action_model = str(parameters.get("model", "action"))
    model = load_model(name or action_model)
    if name and model.info.task == "people":
        parameters["people_model"] = name
        return load_model(action_model, task="action")
    return model


def open_stream(model: AnyModel, device: Device, parameters: dict[str, Any]) -> Stream[Any]:
    """The stream that a node with these parameters would run."""
    from pst_perception.ops.cpu import set_threads
    from pst_perception.ops.device import choose_device
    from pst_perception.stream import tasks
    from pst_perception.stream.settings import NODE_SETTINGS

    settings = NODE_SETTINGS[model.info.task].parse(parameters)
    set_threads(settings.threads)
    model.network.to(choose_device(settings.device if device is Device.auto else device.value))
    return tasks.open_stream(model, settings)
