"""What `pst train` does."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.progress import Progress

from pst_perception.errors import PstError
from pst_perception.evaluation.report import write_page
from pst_perception.evaluation.tables import training_tables
from pst_perception.files import check_output, model_file, replacing
from pst_perception.ops.device import Device
from pst_perception.stream.model import SHIPPED
from pst_perception.tasks import TASKS
from pst_perception.training.recipe import load_recipe
from pst_perception.training.run import CACHE, VALIDATED, Run, Trained, TrainingData, ranks

WEIGHTS = "model.safetensors"
HISTORY = "training.json"
REPORT = "report.html"
CHECKPOINTS = "checkpoint-*.safetensors"


def train(
    config: str | Path,
    data: Sequence[str | Path],
    output: str | Path,
    *,
    labels: Sequence[str | Path] = (),
    topic: str | None = None,
    changes: Mapping[str, object] | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    device: Device = "auto",
    cache: str | Path | None = None,
    resume: bool = False,
    force: bool = False,
    progress: Progress | None = None,
) -> Trained | None:
    """Train into the folder `output`. `changes` are keys of the configuration, and `settings` the node's parameters.

    Under torchrun, only the first process writes and returns the model.
    """
    folder = Path(output)
    recipe = load_recipe(config, **(changes or {}))
    task = TASKS[recipe.model.task]
    source = TrainingData(_paths(data), _paths(labels), topic, task.settings.parse(settings or {}))
    named = [str(config), recipe.start_from, *(value for value in (settings or {}).values() if isinstance(value, str))]
    stale = _check_folder(folder, [*source.paths, *source.labels, SHIPPED, *map(model_file, named)], resume, force)
    with ranks(device) as chosen:
        for path in stale:
            path.unlink(missing_ok=True)
        run = Run(folder, Path(cache or folder / CACHE), chosen, seed, progress or Progress(disable=True))
        model, record = task.train(recipe, source, run)
        if run.rank:
            return None
    trained = Trained(model, {"recipe": recipe.model_dump(), "seed": seed, "device": chosen.type} | record)
    _write_results(trained, folder, f"Training {Path(config).stem}")
    return trained


def _paths(names: Sequence[str | Path]) -> list[Path]:
    return [Path(names)] if isinstance(names, str | Path) else [Path(name) for name in names]


def _check_folder(folder: Path, inputs: list[Path | None], resume: bool, force: bool) -> list[Path]:
    """Returns the checkpoints of an earlier run that must go first."""
    for name in (WEIGHTS, HISTORY, REPORT):
        check_output(folder / name, force, inputs)
    check_output(folder / VALIDATED, force or resume, inputs)
    checkpoints = sorted(folder.glob(CHECKPOINTS))
    for path in checkpoints:  # They are deleted, at the latest when the run ends.
        check_output(path, True, inputs)
    if checkpoints and not (resume or force):
        raise PstError(f"{folder} holds an unfinished run. Pass --resume to go on with it, or --force to start again.")
    return [] if resume else checkpoints


def _write_results(trained: Trained, folder: Path, title: str) -> None:
    model, record = trained
    model.save(folder / WEIGHTS)
    with replacing(folder / HISTORY) as scratch:
        scratch.write_text(json.dumps(record, indent=2, ensure_ascii=False), encoding="utf-8")
    rows = record["validation"].get("confusion")
    figures = {"confusion": rows and {"columns": model.info.classes, "rows": rows}}
    write_page(folder / REPORT, title, training_tables(record), figures)
    shutil.rmtree(folder / CACHE, ignore_errors=True)
    for path in folder.glob(CHECKPOINTS):
        path.unlink()
