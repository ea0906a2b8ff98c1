import json
from pathlib import Path
from typing import Annotated

import typer

from pst_perception.cli import options as o
from pst_perception.files import check_output, replacing


def train(
    config: Annotated[str, typer.Argument(help="A shipped configuration's name, or a YAML file.")],
    data: Annotated[Path, typer.Option(help="A folder of MSR-Action3D videos.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for model.safetensors.")],
    seed: Annotated[int, typer.Option(min=0, help="Seeds the weights, the batches and the augmentation.")] = 0,
    device: o.DeviceOption = o.Device.auto,
    force: o.ForceOption = False,
) -> None:
    """Train a model."""
    from pst_perception.ops.device import choose_device
    from pst_perception.training import action
    from pst_perception.training.recipe import load_recipe

    recipe = load_recipe(config)
    weights, history = output / "model.safetensors", output / "training.json"
    for path in (weights, history):
        check_output(path, force)
    output.mkdir(parents=True, exist_ok=True)
    with o.progress() as progress:
        model, record = action.train(recipe, data, choose_device(device.value), seed, progress)
    model.save(weights)
    with replacing(history) as scratch:
        scratch.write_text(json.dumps(record, indent=2), encoding="utf-8")
    o.out.print(f"Wrote {weights}")
