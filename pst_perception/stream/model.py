"""Model files: weights and all that is needed to use them, in one .safetensors file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from pydantic import Field, PositiveFloat, ValidationError, model_validator
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from pst_perception.errors import PstError, explain
from pst_perception.files import replacing
from pst_perception.nn.action import ActionNet
from pst_perception.nn.config import NetworkConfig, Strict

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parents[1] / "models"
IDLE, UNKNOWN = BACKGROUND = ("idle", "unknown")


class ActionSpec(Strict):
    """What a training recipe fixes about an action model."""

    task: Literal["action"] = "action"
    network: NetworkConfig
    rate: float = Field(gt=0, le=200)  # Frames a second
    window: int = Field(ge=1, le=512)  # Frames
    points: int = Field(ge=1, le=65536)  # Sampled from each frame
    background: bool = False  # The network has two more outputs than classes: idle and unknown.
    axes: Literal["x away from the sensor, y left, z up; metres"] = "x away from the sensor, y left, z up; metres"
    fields: tuple[Literal["x", "y", "z"], ...] = ("x", "y", "z")

    @model_validator(mode="after")
    def _network_fits(self) -> "ActionSpec":
        self.network.check_clip(self.window, self.points)
        return self


class ActionInfo(ActionSpec):
    """An action model's metadata."""

    classes: tuple[str, ...] = Field(min_length=1)
    temperature: PositiveFloat = 1.0  # Divides the logits.

    def build(self) -> ActionNet:
        return ActionNet(self.network, len(self.classes) + len(BACKGROUND) * self.background)

    def probabilities(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The classes' scores (B, classes), which sum to 1, and the probabilities of BACKGROUND (B, 2).

        What the network gives to the background is spread evenly over the classes, so a window
        without an action favours none of them.
        """
        count = len(self.classes)
        outputs = (logits / self.temperature).softmax(1)
        background = outputs[:, count:] if self.background else outputs.new_zeros(len(outputs), 2)
        return outputs[:, :count] + background.sum(1, keepdim=True) / count, background


@dataclass(frozen=True)
class Model:
    name: str
    info: ActionInfo
    network: ActionNet

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def save(self, path: Path) -> None:
        weights = {key: value.cpu().contiguous() for key, value in self.network.state_dict().items()}
        metadata = {"format_version": str(FORMAT_VERSION), "pst_perception": self.info.model_dump_json()}
        with replacing(path) as scratch:
            scratch.write_bytes(save(weights, metadata))


def find_file(name: str | Path, folder: Path, suffix: str, kind: str) -> Path:
    """The shipped file of that name in `folder`, or else the user's file at that path."""
    shipped = {path.stem: path for path in sorted(folder.glob(f"*{suffix}"))}
    path = shipped.get(str(name), Path(name).expanduser())
    if not path.is_file():
        raise PstError(f"there is no {kind} '{name}'. Give a {suffix} file, or one of: {', '.join(shipped)}")
    return path


def load_model(name: str | Path = "action", device: torch.device | str = "cpu") -> Model:
    """Open a shipped model by name, or a model file, ready for inference."""
    path = find_file(name, SHIPPED, ".safetensors", "model")
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            weights = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (it is no dict)
    except SafetensorError as error:
        raise PstError(f"{path} is damaged, or is no .safetensors file ({error})") from None
    if "pst_perception" not in metadata:
        raise PstError(f"{path} is no pst_perception model: it lacks the metadata that `pst train` writes")
    if (version := metadata.get("format_version")) != str(FORMAT_VERSION):
        raise PstError(f"{path} has model format {version}, and this release reads {FORMAT_VERSION}. Upgrade.")
    try:
        info = ActionInfo.model_validate_json(metadata["pst_perception"])
    except ValidationError as error:
        raise PstError(f"{path} has damaged metadata: {explain(error)}") from None
    network = info.build()
    if _shapes(weights) != _shapes(network.state_dict()) or not all(w.isfinite().all() for w in weights.values()):
        raise PstError(f"{path} is damaged: its weights aren't finite or don't fit its network")
    network.load_state_dict(weights)
    return Model(str(name), info, network.to(device).eval())


def _shapes(weights: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {key: value.shape for key, value in weights.items()}
