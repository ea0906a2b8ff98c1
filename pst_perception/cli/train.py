import shutil
from pathlib import Path
from typing import Annotated, Any

import typer

from pst_perception.cli import options as o
from pst_perception.errors import PstError
from pst_perception.files import check_output

SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the configuration, such as epochs=10."),
]
CacheOption = Annotated[
    Path | None, typer.Option(help="Keep the prepared data in this folder, for later runs.", show_default=False)
]
CACHE = ".pst-cache"


def train(
    config: Annotated[str, typer.Argument(help="A shipped configuration's name, or a YAML file.")],
    data: Annotated[
        list[Path],
        typer.Option(help="A data set, or one or more bags; and rooms and motion, if it simulates with them."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for model.safetensors.")],
    more_data: Annotated[list[Path] | None, typer.Argument(hidden=True)] = None,
    labels: Annotated[
        list[Path] | None, typer.Option(help="A CSV file of start,end,label: for each bag, or all.")
    ] = None,
    topic: o.TopicOption = None,
    changes: SetOption = None,
    seed: o.SeedOption = 0,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the folder's last checkpoint.")] = False,
    cache: CacheOption = None,
    device: o.DeviceOption = o.Device.auto,
    params_file: o.ParamsFileOption = None,
    param: o.ParamOption = None,
    force: o.ForceOption = False,
) -> None:
    """Train a model. The test split is never read."""
    from pst_perception.evaluation.report import write_page
    from pst_perception.evaluation.tables import training_tables
    from pst_perception.ops.device import choose_device
    from pst_perception.stream.settings import NODE_SETTINGS
    from pst_perception.training.recipe import load_recipe
    from pst_perception.training.run import Run, ranks

    recipe, data = load_recipe(config, **o.assigned(changes)), data + (more_data or [])
    node = "action" if recipe.model.task == "people" else recipe.model.task
    settings = NODE_SETTINGS[node].parse(o.read_parameters(params_file, param))
    weights, history, page = (output / name for name in ("model.safetensors", "training.json", "report.html"))
    inputs = [*data, *(labels or ()), o.model_file(config), *o.input_files(recipe.start_from, params_file, param)]
    for path in (weights, history, page):
        check_output(path, force, inputs)
    for path in output.glob("checkpoint-*.safetensors"):  # They are deleted, at the latest when the run ends.
        check_output(path, True, inputs)
    stale = [] if resume else sorted(output.glob("checkpoint-*.safetensors"))
    if stale and not force:
        raise PstError(f"{output} holds an unfinished run. Pass --resume to go on with it, or --force to start again.")
    with ranks(choose_device(device.value)) as chosen, o.progress() as progress:
        for path in stale:
            path.unlink(missing_ok=True)
        run = Run(output, cache or output / CACHE, chosen, seed, progress)
        model, record = _train(recipe, data, labels or [], topic, settings, run)
        if run.rank:
            return
    model.save(weights)
    o.write_json(history, {"recipe": recipe.model_dump(), "seed": seed, "device": chosen.type} | record)
    rows = record["validation"].get("confusion")
    figures = {"confusion": rows and {"columns": model.info.classes, "rows": rows}}
    write_page(page, f"Training {Path(config).stem}", training_tables(record), figures)
    shutil.rmtree(output / CACHE, ignore_errors=True)
    for path in output.glob("checkpoint-*.safetensors"):
        path.unlink()
    o.show(training_tables(record)[0])
    o.out.print(f"Wrote {weights} and {page}", soft_wrap=True)


def _train(recipe: Any, data: list[Path], labels: list[Path], topic: str | None, settings: Any, run: Any) -> Any:
    from pst_perception import datasets
    from pst_perception.data.bags import Bag
    from pst_perception.training import action, people, points

    if recipe.model.task == "people":
        return people.train(recipe, data, run)
    scenery = None
    if recipe.model.task == "action":
        data, scenery = action.split_scenery(recipe, data, settings)
    known = any(datasets.has_videos(path) or datasets.has_drives(path) for path in data)
    if known and len(data) > 1:
        raise PstError("--data takes one data set, or several bags")
    if labels and (known or recipe.model.task != "action"):
        raise PstError("--labels is for actions in bags: data sets and scans bring their own truth")
    if recipe.model.task != "action":
        if datasets.has_videos(data[0]):
            raise PstError(f"{data[0]} holds videos, but {recipe.model.task} needs scans")
        return points.train(recipe, *points.read_scans(recipe, data, topic, settings, run), run)
    if known:
        info, store = action.read_videos(recipe, data[0], "train", run, scenery)
        return action.train(recipe, info, store, action.hold_out_subjects(store, recipe.validation_subjects), run)
    info, store = action.read_bags(recipe, list(map(Bag, data)), labels, topic, settings, run)
    return action.train(recipe, info, store, action.hold_out_takes(store, info.classes), run)


def sweep(
    name: Annotated[str, typer.Argument(help="ablations, cross-validation, moving-mnist, or a YAML file.")],
    data: Annotated[Path, typer.Option(help="A data set of videos.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the results. A sweep goes on in it.")],
    group: Annotated[list[str] | None, typer.Option(help="Run only this group.")] = None,
    changes: SetOption = None,
    seed: o.SeedOption = 0,
    cache: CacheOption = None,
    device: o.DeviceOption = o.Device.auto,
) -> None:
    """Train and score a set of configurations, and draw their table and plots."""
    from pst_perception.evaluation.report import write_page
    from pst_perception.evaluation.tables import sweep_table
    from pst_perception.ops.device import choose_device
    from pst_perception.pictures.charts import sweep_chart
    from pst_perception.pictures.draw import png, save_png
    from pst_perception.training.run import Run
    from pst_perception.training.sweep import load_sweep, run_sweep

    recipes = load_sweep(name, **o.assigned(changes))
    groups = dict.fromkeys(key[0] for key in recipes)
    if not groups or set(group or ()) - set(groups):
        raise PstError(f"choose among the sweep's groups: {', '.join(groups) or 'it has none'}")
    with o.progress() as progress:
        run = Run(output, cache or output / CACHE, choose_device(device.value), seed, progress)
        runs = list(run_sweep({key: one for key, one in recipes.items() if key[0] in (group or groups)}, data, run))
    shutil.rmtree(output / CACHE, ignore_errors=True)
    o.show(table := sweep_table(runs))
    o.write_json(output / "sweep.json", runs)
    save_png(chart := sweep_chart(runs), output / "sweep.png")
    write_page(output / "sweep.html", f"Sweep: {Path(name).stem}", [table], {}, pictures=[png(chart)])
    o.out.print(f"Wrote sweep.html, sweep.json and sweep.png in {output}", soft_wrap=True)


def import_checkpoint(
    checkpoint: Annotated[Path, typer.Argument(help="A .pth file of train-msr.py or train-ntu.py.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file.")],
    force: o.ForceOption = False,
) -> None:
    """Convert a checkpoint of the PSTNet authors' training scripts, without running code from it."""
    from pst_perception.training import imported

    check_output(output, force, [checkpoint])
    model = imported.import_checkpoint(checkpoint)
    model.save(output)
    o.out.print(f"Wrote {output}: {len(model.info.classes)} classes, {model.info.window} frames.", soft_wrap=True)
