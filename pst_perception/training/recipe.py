"""Training configurations."""

from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from pst_perception.errors import PstError, explain
from pst_perception.nn.config import Strict
from pst_perception.stream.model import find_file, load_model
from pst_perception.stream.specs import ActionSpec, PeopleInfo, PointSpec

RECIPES = Path(__file__).with_name("recipes")


class Augmentation(Strict):
    """Limits of the random changes to a window. The defaults change nothing."""

    mirror: bool = False
    stretch: float = Field(0, ge=0, lt=1)  # Each axis is scaled by 1 ± this,
    size: float = Field(0, ge=0, lt=1)  # and all of them by 1 ± this.
    yaw: NonNegativeFloat = 0  # Degrees; what the turn hides is removed.
    pitch: NonNegativeFloat = 0
    roll: NonNegativeFloat = 0
    tempo: float = Field(1, ge=1)  # Up to this many times faster or slower
    warp: float = Field(0, ge=0, le=1 / 3)  # Within the window, each of three waves changes the tempo by 1 ± this.
    bend: NonNegativeFloat = 0  # Metres by which a smooth deformation moves a typical point along each axis
    noise: NonNegativeFloat = 0  # Standard deviation along the line of sight, in metres
    drift: NonNegativeFloat = 0  # Metres a second, as from a moving base without poses
    mishaps: float = Field(0, ge=0, le=1)  # Chance of each: feet or head cut off, few points, few frames, clutter


class ScanAugmentation(Strict):
    """The same for scans. The numbers from 0 to 1 are chances."""

    mirror: bool = False
    size: float = Field(0, ge=0, lt=1)
    yaw: NonNegativeFloat = 0  # Degrees between the street and the sensor's heading
    spin: float = Field(0, ge=0, le=1)  # Any such angle
    tilt: NonNegativeFloat = 0
    noise: NonNegativeFloat = 0
    fewer_beams: float = Field(0, ge=0, le=1)  # Of each: a half or a quarter of the beams, a narrow view
    no_poses: float = Field(0, ge=0, le=1)  # The window isn't aligned.
    mix: float = Field(0, ge=0, le=1)  # Segmentation: a sector, or every other band of beams, is another scene's.
    paste: tuple[str, ...] = ()  # Segmentation: classes that are pasted in from two more scenes
    simulated_motion: float = Field(0, ge=0, le=1)  # Flow: of each, for the sensor and for an instance
    speed: NonNegativeFloat = 15  # Of simulated motion, in metres a second
    # Only for a model with `voxels`, for which `fewer_beams` is the chance of another sensor:
    other_mounts: float = Field(0, ge=0, le=1)  # That sensor stands 0.3 to 2.5 m high, and a little aside.
    people: NonNegativeInt = 0  # At most so many are cast into a scan, if recorded motion is among the data.
    interiors: float = Field(0, ge=0, le=1)  # A simulated interior takes the scan's place.
    kerbs: float = Field(0, ge=0, le=1)  # Segmentation: on each side, a made-up kerb narrows the road.
    scan_rate: PositiveFloat = 10  # Flow: the data's scans a second


class Recipe(Strict):
    start_from: str | None = None  # A model to take the weights from, and `model` too if that is left out
    epochs: PositiveInt
    refit_epochs: NonNegativeInt = 0  # After validating, train on for so long with the validation data too.
    epoch_steps: PositiveInt | None = None  # By default, an epoch has as many windows as the recordings do.
    batch: int = Field(16, ge=2)  # For each process
    optimizer: Literal["adamw", "muon", "sgd"] = "adamw"  # Muon takes the inner matrices, and AdamW the rest.
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat = 0
    warm_up_epochs: NonNegativeFloat = 1
    decay_epochs: tuple[int, ...] = ()  # At each, the rate is multiplied by `decay`,
    decay_windows: PositiveInt | None = None  # or after every so many windows. With neither, it follows a cosine.
    decay: PositiveFloat = 0.1
    precision: Literal["mixed", "float32"] = "mixed"  # Mixed is bfloat16, where the hardware has it.


class ActionRecipe(Recipe):
    model: ActionSpec
    augmentation: Augmentation = Augmentation()
    protocol: Literal["60-subject", "60-view", "120-subject", "120-setup"] = "60-subject"  # NTU's split
    validation_subjects: tuple[int, ...] = (5,)  # Of a data set. Of bags, a fifth of each class's takes validate.
    simulated_takes: NonNegativeInt = 0  # Of each class
    simulated_share: float = Field(0.25, gt=0, lt=1)  # Of the windows
    # These need NYU's rooms and recorded motion among the data, and are cut out by the person detector:
    room_takes: NonNegativeInt = 0  # Of each video, in a real room
    everyday_takes: NonNegativeInt = 0  # Of walking, sitting down and other motion that is no action
    everyday_share: float = Field(0.2, gt=0, lt=1)  # Of the windows
    keep_classes: bool = False  # From bags: those of `start_from` stay, and only the new classes' outputs learn.
    joint_weight: NonNegativeFloat = 0.5  # In the loss, of straying from the joints that `start_from` reads
    balanced: bool = False  # All classes are drawn equally often, however many takes they have.
    label_smoothing: float = Field(0, ge=0, lt=1)

    @model_validator(mode="after")
    def _recordings_keep_a_share(self) -> "ActionRecipe":
        if self.everyday_takes and self.simulated_share + self.everyday_share >= 1:
            raise ValueError("simulated_share and everyday_share must sum to less than 1")
        return self


class MotionRecipe(Recipe):
    """For an action model that learns from recorded motion. It is told from an ActionRecipe by its `classes`."""

    model: ActionSpec
    classes: tuple[str, ...] = Field(min_length=1)  # Of sim/activities.yaml, or the clips' own labels
    augmentation: Augmentation = Augmentation()
    takes_a_class: PositiveInt = 300  # A class with fewer clips has them filmed from up to eight sides.
    made_up_takes: NonNegativeInt = 0  # Of each hand signal, and twice as many falls
    invented_gestures: NonNegativeInt = 0  # Only the embedding learns them, for the sake of `pst teach`.
    room_takes: NonNegativeInt = 0  # Of each class, in a real room and cut out by the person detector, for the refit
    validation_room_takes: NonNegativeInt = 0  # Likewise, of held-out people
    joint_weight: NonNegativeFloat = 0.5  # Of the joints' error in the loss
    label_smoothing: float = Field(0, ge=0, lt=1)

    @property
    def films_in_rooms(self) -> bool:
        return bool(self.room_takes or self.validation_room_takes)

    @model_validator(mode="after")
    def _rooms_come_with_the_refit(self) -> "MotionRecipe":
        if self.films_in_rooms and not self.refit_epochs:
            raise ValueError("takes in rooms are for the refit: set refit_epochs, or set both kinds of room_takes to 0")
        return self


class PointRecipe(Recipe):
    model: PointSpec
    augmentation: ScanAugmentation = ScanAugmentation()
    classes: tuple[str, ...] = ()  # By default, the data's own
    validation_drives: tuple[str, ...] | None = None  # By default, the last fifth of the scans validate.
    class_balance: float = Field(0.5, ge=0, le=1)  # A class's weight in the loss is its share to minus this power.


class PeopleRecipe(Recipe):
    model: PeopleInfo
    epoch_steps: PositiveInt
    scene_uses: float = Field(3, ge=1)  # Each epoch simulates new scenes, and shows each about this often.
    decoys: NonNegativeFloat = 0  # Things that look like people, in a scene on average
    bending: float = Field(0, ge=0, le=1)  # The share of people who bend over
    lying: float = Field(0, ge=0, le=1)  # Of the others, the share who lie
    falling: float = Field(0, ge=0, le=1)  # Of the rest, the share who are falling
    signalling: float = Field(0, ge=0, le=1)  # The share of those who walk, stand or sit that lift a hand
    validation_share: float = Field(0.05, gt=0, lt=1)  # The last of the rooms, and of each file's clips of motion
    validation_scenes: PositiveInt = 300


RECIPE_KINDS: dict[str, type[Recipe]] = {"action": ActionRecipe, "people": PeopleRecipe}


def read_yaml(name: str | Path, folder: Path, kind: str) -> dict[str, Any]:
    path = find_file(name, folder, ".yaml", kind)
    try:
        content = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise PstError(f"{path} is no valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise PstError(f"{path} is no {kind}: it has no keys")
    return content


def merge(base: Any, changes: Any) -> Any:
    """Keys are merged one by one. A list's entries go by their numbers, from 1, or by `all`; null removes one."""
    if isinstance(base, dict) and isinstance(changes, dict):
        return base | {key: merge(base.get(key), value) for key, value in changes.items()}
    if isinstance(base, list | tuple) and isinstance(changes, dict):
        if wrong := changes.keys() - {"all", *range(1, len(base) + 1)}:
            raise PstError(f"a list of {len(base)} has no entry {wrong.pop()!r}")
        entries = (merge(merge(one, changes.get("all", {})), changes.get(i, {})) for i, one in enumerate(base, 1))
        return [entry for entry in entries if entry is not None]
    return base if changes == {} else changes


def _resolve(content: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    if "extends" not in content:
        return content
    if depth > 8:
        raise PstError("the training configurations extend one another in a circle")
    base = _resolve(read_yaml(str(content["extends"]), RECIPES, "training configuration"), depth + 1)
    return merge(base, {key: value for key, value in content.items() if key != "extends"})


def load_recipe(name: str | Path, **changes: object) -> Any:
    """The recipe of its model's task. `extends` in a file names the configuration that it changes."""
    content = _resolve({"extends": name} | changes)
    if content.get("start_from"):
        info = load_model(content["start_from"]).info
        content["model"] = merge(
            info.model_dump(exclude={"classes", "temperature", "others", "steady", "taught", "exemplars"}),
            content.get("model", {}),
        )
    task = content["model"].get("task", "action") if isinstance(content.get("model"), dict) else "action"
    kind = MotionRecipe if task == "action" and "classes" in content else RECIPE_KINDS.get(str(task), PointRecipe)
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        raise PstError(f"{name}: {explain(error)}") from None
