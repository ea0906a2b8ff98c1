"""Training and scoring a set of action configurations."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

from pst_perception.errors import PstError
from pst_perception.evaluation.tables import Figures
from pst_perception.files import replacing
from pst_perception.nn.graphs import Graphed
from pst_perception.training import action
from pst_perception.training.recipe import ActionRecipe, load_recipe, read_yaml
from pst_perception.training.run import Run
from pst_perception.training.store import fingerprint

SWEEPS = Path(__file__).with_name("sweeps")


def load_sweep(name: str, **changes: object) -> dict[tuple[str, str], ActionRecipe]:
    """The configuration of each group's runs."""
    recipes = {}
    for group, runs in read_yaml(name, SWEEPS, "sweep").items():
        if not isinstance(runs, dict) or not all(isinstance(one, dict) and "extends" in one for one in runs.values()):
            raise PstError(f"{name}: each run of '{group}' needs a name and a configuration that it `extends`")
        for run, content in runs.items():
            recipes[str(group), str(run)] = recipe = load_recipe(content["extends"], **content | changes)
            if not isinstance(recipe, ActionRecipe):
                raise PstError(f"{name}: '{run}' is no action configuration")
    return recipes


def run_sweep(recipes: dict[tuple[str, str], ActionRecipe], data: Path, run: Run) -> Iterator[Figures]:
    """Each run's figures after its last epoch. A run that is done isn't repeated."""
    for (group, name), recipe in recipes.items():
        folder = run.folder / "runs" / fingerprint(recipe, run.seed, data)
        if not (done := folder / "figures.json").exists():
            figures = _measure(recipe, data, replace(run, folder=folder))
            with replacing(done) as scratch:
                scratch.write_text(json.dumps(figures))
        split = "validation" if recipe.validation_subjects else "test"
        yield {"group": group, "run": name, "split": split} | json.loads(done.read_bytes())


def _measure(recipe: ActionRecipe, data: Path, run: Run) -> Figures:
    """A run that holds subjects out is scored on them, and neither trains on them nor reads the test split."""
    info, store = action.read_videos(recipe, data, "train", run)
    takes = action.hold_out_subjects(store, recipe.validation_subjects)
    model, _ = action.fit(recipe.model_copy(update={"refit_epochs": 0}), info, store, takes, run)
    model.save(run.folder / "model.safetensors")
    if not takes:
        store = action.read_videos(recipe, data, "test", run)[1]
        takes = [take for take in action.takes_of(store) if take.label in info.classes]
    figures = action.score_takes(model.network, model.info, store, takes)
    confusion = np.array(figures.pop("confusion"))
    clip = store.take(torch.arange(info.window)[None])[:, :, : info.points]
    network = Graphed(model.network, run.device)
    times = []
    for _ in range(20):
        start = perf_counter()
        network(clip).cpu()
        times.append(perf_counter() - start)
    return figures | {
        "classes": dict(zip(info.classes, (confusion.diagonal() / confusion.sum(1).clip(1)).tolist(), strict=True)),
        "parameters": sum(weight.numel() for weight in model.network.parameters()),
        "clip_ms": 1000 * float(np.median(times)),
        "device": run.device.type,
    }
