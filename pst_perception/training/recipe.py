"""Training configurations."""

from pathlib import Path
from typing import Literal

import yaml
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from pst_perception.errors import PstError, explain
from pst_perception.nn.config import Strict
from pst_perception.stream.model import ActionSpec, find_file


class Augmentation(Strict):
    """Limits of the random changes to a window. The defaults change nothing."""

    mirror: bool = False
    stretch: float = Field(0, ge=0, lt=1)  # Each axis is scaled by 1 ± this,
    size: float = Field(0, ge=0, lt=1)  # and all of them by 1 ± this.
    yaw: NonNegativeFloat = 0  # Degrees; what the turn hides is removed.
    pitch: NonNegativeFloat = 0
    roll: NonNegativeFloat = 0
    tempo: float = Field(1, ge=1)  # Up to this many times faster or slower
    noise: NonNegativeFloat = 0  # Standard deviation along the line of sight, in metres
    drift: NonNegativeFloat = 0  # Metres a second, as from a moving base without poses
    mishaps: float = Field(0, ge=0, le=1)  # Chance of each: feet or head cut off, few points, few frames, clutter


class Recipe(Strict):
    model: ActionSpec
    augmentation: Augmentation = Augmentation()
    validation_subjects: tuple[int, ...] = (5,)
    refit: bool = False  # After validating and calibrating, train again with the validation subjects too.
    simulated_takes: NonNegativeInt = 0  # Of each class
    simulated_share: float = Field(0.25, gt=0, lt=1)  # Of the windows
    epochs: PositiveInt  # An epoch has as many windows as the recordings do.
    batch: int = Field(16, ge=2)
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat = 0
    warm_up_epochs: NonNegativeFloat = 1
    decay_epochs: tuple[int, ...] = ()  # The rate falls tenfold at each. With none, it follows a cosine.
    label_smoothing: float = Field(0, ge=0, lt=1)


def load_recipe(name: str | Path) -> Recipe:
    path = find_file(name, Path(__file__).with_name("recipes"), ".yaml", "training configuration")
    try:
        return Recipe.model_validate(yaml.safe_load(path.read_bytes()))
    except yaml.YAMLError as error:
        raise PstError(f"{path} is no valid YAML: {error}") from None
    except ValidationError as error:
        raise PstError(f"{path}: {explain(error)}") from None
