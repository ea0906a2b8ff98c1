"""Model files: weights and all that is needed to use them, in one .safetensors file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import torch
from pydantic import Field, TypeAdapter, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from pst_perception.errors import PstError, explain
from pst_perception.files import replacing
from pst_perception.nn.action import ActionNet
from pst_perception.nn.people import PeopleNet
from pst_perception.nn.points import PerPointNet
from pst_perception.stream.specs import ActionInfo, PeopleInfo, PointInfo

FORMAT_VERSION = 2  # It only adds keys to format 1, all with defaults.
SHIPPED = Path(__file__).parents[1] / "models"
Info = TypeVar("Info", ActionInfo, PointInfo, PeopleInfo)
Network = TypeVar("Network", ActionNet, PerPointNet, PeopleNet)
AnyInfo = ActionInfo | PointInfo | PeopleInfo
_INFO: TypeAdapter[AnyInfo] = TypeAdapter(Annotated[AnyInfo, Field(discriminator="task")])


@dataclass(frozen=True)
class Model(Generic[Info, Network]):
    name: str
    info: Info
    network: Network

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def save(self, path: Path) -> None:
        weights = {key: value.cpu().contiguous() for key, value in self.network.state_dict().items()}
        metadata = {"format_version": str(FORMAT_VERSION), "pst_perception": self.info.model_dump_json()}
        with replacing(path) as scratch:
            scratch.write_bytes(save(weights, metadata))


ActionModel = Model[ActionInfo, ActionNet]
PointModel = Model[PointInfo, PerPointNet]
PeopleModel = Model[PeopleInfo, PeopleNet]
AnyModel = Model[Any, Any]


def find_file(name: str | Path, folder: Path, suffix: str, kind: str) -> Path:
    """The shipped file of that name in `folder`, or else the user's file at that path."""
    shipped = {path.stem: path for path in sorted(folder.glob(f"*{suffix}"))}
    path = shipped.get(str(name), Path(name).expanduser())
    if not path.is_file():
        raise PstError(f"there is no {kind} '{name}'. Give a {suffix} file, or one of: {', '.join(shipped)}")
    return path


def model_path(name: str | Path) -> Path:
    return find_file(name, SHIPPED, ".safetensors", "model")


def load_model(name: str | Path = "action", device: torch.device | str = "cpu", task: str | None = None) -> AnyModel:
    """Open a shipped model by name, or a model file, ready for inference. With `task`, it must be one for that."""
    path = model_path(name)
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            weights = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (it is no dict)
    except SafetensorError as error:
        raise PstError(f"{path} is damaged, or is no .safetensors file ({error})") from None
    if "pst_perception" not in metadata:
        raise PstError(f"{path} is no pst_perception model: it lacks the metadata that `pst train` writes")
    if (version := metadata.get("format_version")) not in ("1", str(FORMAT_VERSION)):
        raise PstError(f"{path} has model format {version}, and this release reads 1 and {FORMAT_VERSION}. Upgrade.")
    try:
        info = _INFO.validate_json(metadata["pst_perception"])
    except ValidationError as error:
        raise PstError(f"{path} has damaged metadata: {explain(error)}") from None
    if task not in (None, info.task):
        raise PstError(f"'{name}' is a model for {info.task}, but this needs one for {task}")
    with torch.device("meta"):  # Takes no memory, whatever sizes the metadata claim.
        expected = _shapes(info.build().state_dict())
    if _shapes(weights) != expected or not all(w.isfinite().all() for w in weights.values()):
        raise PstError(f"{path} is damaged: its weights aren't finite or don't fit its network")
    network: Any = info.build()
    network.load_state_dict(weights)
    return AnyModel(str(name), info, network.to(device).eval())


def _shapes(weights: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {key: value.shape for key, value in weights.items()}
