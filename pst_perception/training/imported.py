"""Checkpoints of the PSTNet authors' training scripts, as models."""

from argparse import Namespace
from pathlib import Path
from pickle import UnpicklingError

import torch
from torch import Tensor

from pst_perception.clouds.sampling import OPTICAL_TO_BODY
from pst_perception.datasets import msr, ntu
from pst_perception.datasets.common import reading
from pst_perception.errors import PstError
from pst_perception.stream.model import ActionModel
from pst_perception.stream.specs import ActionInfo
from pst_perception.training.recipe import load_recipe

LAYERS = ("conv1", "conv2a", "conv2b", "conv3a", "conv3b", "conv4")
NAMES = {"spatial_conv_d": "displacement", "spatial_conv_f": "sharing", "batch_norm": "norm", "fc": "head"}
NAMES |= {name: f"convs.{number}" for number, name in enumerate(LAYERS)}
# Each variant's configuration, classes and frames a second
VARIANTS = {"MSRAction": ("paper-msr", msr.CLASSES, 15), "NTU": ("paper-ntu", ntu.CLASSES, 30)}


def rename(theirs: dict[str, Tensor]) -> dict[str, Tensor]:
    """Their 1×1 convolutions are our linear layers."""
    return {
        ".".join(NAMES.get(part, part) for part in key.removeprefix("module.").split(".")): (
            value.flatten(1) if value.ndim > 2 else value
        )
        for key, value in theirs.items()
    }


def import_checkpoint(path: Path) -> ActionModel:
    """Only tensors and the scripts' arguments are unpickled. Units become metres, and optical axes ours."""
    if not path.is_file():
        raise PstError(f"{path} doesn't exist")
    with reading(path, "checkpoint of the PSTNet authors' scripts"):
        try:
            with torch.serialization.safe_globals([Namespace]):
                checkpoint = torch.load(path, "cpu", weights_only=True)
        except UnpicklingError:
            raise PstError(f"{path} is damaged, or holds objects that could run code. It wasn't loaded.") from None
        args = vars(checkpoint["args"])
        weights = rename(checkpoint["model"])
        msr_variant = args.get("model", "NTU" if "frame_step" in args else "MSRAction") == "MSRAction"
        recipe, names, rate = VARIANTS["MSRAction" if msr_variant else "NTU"]
        spec = load_recipe(recipe).model.model_dump()
        layers = spec["network"]["layers"]
        factor = args["radius"] * layers[0]["offset_unit"] / layers[0]["radius"]
        for number, layer in enumerate(layers):
            key = f"convs.{number}.displacement.weight"
            weights[key] = weights[key].float() @ torch.from_numpy(OPTICAL_TO_BODY).T
            sizes = {"mid": len(weights[key]), "out": len(weights[f"convs.{number}.temporal.weight"])}
            layer |= sizes | {
                "radius": layer["radius"] * factor,
                "neighbours": args["nsamples"],
                "empty_ball": "first_point",
            }
        spec["window"], spec["points"] = args.get("clip_len", spec["window"]), args.get("num_points", spec["points"])
        spec["rate"] = rate / args.get("frame_interval", args.get("frame_step", rate / spec["rate"]))
        count = len(weights["head.bias"])
        info = ActionInfo(**spec, classes=names[:count] if count <= len(names) else tuple(map(str, range(count))))
        network = info.build()
        network.load_state_dict(weights)
    return ActionModel(path.stem, info, network.eval())
