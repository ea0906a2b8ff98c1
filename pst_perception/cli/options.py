"""Options that several commands share. Heavy modules are imported late, so that --help and doctor need none."""

from __future__ import annotations

import json
import re
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
import yaml
from rich import box, table
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from pst_perception.errors import PstError, one_line
from pst_perception.files import model_file, replacing

if TYPE_CHECKING:
    from pst_perception.evaluation.tables import Table
    from pst_perception.io.recording import Recording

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
RecordingArgument = Annotated[
    Path, typer.Argument(metavar="BAG", help="A bag, or a folder of 16-bit PNGs or of .pcd, .ply or KITTI .bin files.")
]
RateOption = Annotated[float | None, typer.Option(help="For a folder of files: the frames a second.")]
IntrinsicsOption = Annotated[
    str | None, typer.Option(metavar="FX,FY,CX,CY", help="For PNGs without a camera.json, in pixels.")
]
ModelOption = Annotated[str | None, typer.Option(help="A shipped name or a model file.", show_default="action")]
TopicOption = Annotated[str | None, typer.Option(help="The topic of clouds or depth images, if the bag has several.")]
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
ParamsFileOption = Annotated[
    Path | None,
    typer.Option(help="A parameter file, as the node takes it. If it is for several, add -p node:=/NAMESPACE/NAME."),
]
ParamOption = Annotated[
    list[str] | None,
    typer.Option("--param", "-p", metavar="NAME:=VALUE", help="Set a parameter of the node."),
]


def input_files(model: str | None, params_file: Path | None, assignments: list[str] | None) -> list[Path | None]:
    """What a stream with these options may read, for `check_output` to keep."""
    from pst_perception.stream.model import SHIPPED

    names = [value for value in read_parameters(params_file, assignments).values() if isinstance(value, str)]
    return [SHIPPED, params_file, *map(model_file, [model, *names])]


def open_recording(path: Path, rate: float | None, intrinsics: str | None, progress: Progress) -> Recording:
    from pst_perception.clouds.camera import Intrinsics
    from pst_perception.io import folders

    try:
        camera = None if intrinsics is None else Intrinsics(*map(float, re.split(r"[,;\s]+", intrinsics.strip("[] "))))
    except (TypeError, ValueError):
        raise PstError(f"--intrinsics takes four numbers, as 525,525,319.5,239.5, and not '{intrinsics}'") from None
    return folders.open_recording(path, rate, camera, progress)


def progress() -> Progress:
    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    return Progress(*columns, console=err, transient=True, redirect_stdout=out.is_terminal, disable=not err.is_terminal)


def show(figures: Table) -> None:
    columns = (table.Column(name, justify="right" if i else "left") for i, name in enumerate(figures.header))
    drawn = table.Table(*columns, title=figures.title, box=box.SIMPLE_HEAD)
    for row in figures.rows:
        drawn.add_row(*row)
    if figures.rows:
        out.print(drawn)


def write_json(path: Path | None, figures: object) -> None:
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
        except Exception as error:  # PyYAML lets Python's own errors through, as for the date 2024-13-01.
            problem = f"the value of {name.removesuffix(':')} is no valid YAML ({one_line(error)})"
            raise PstError(f"{problem}. Put text in quotes.") from None
    return values


def read_parameters(file: Path | None, assignments: list[str] | None) -> dict[str, Any]:
    """The file's values for one node, which `node:=` may name, with the other assignments over them."""
    from pst_perception.cli.parameter_file import belongs_to_ros, read_node_parameters

    values = {name: value for name, value in assigned(assignments).items() if not belongs_to_ros(name)}
    node = values.pop("node", None)
    if not file:
        if node is not None:
            raise PstError("node:= chooses a section of a parameter file. Give one with --params-file.")
        return values
    return read_node_parameters(file, None if node is None else str(node)) | values


def node_parameters(file: Path | None, assignments: list[str] | None, device: Device) -> dict[str, object]:
    """Likewise, with --device over them all."""
    parameters = read_parameters(file, assignments)
    return parameters if device is Device.auto else parameters | {"device": device.value}
