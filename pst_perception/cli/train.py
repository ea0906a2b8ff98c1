import shutil
from pathlib import Path
from typing import Annotated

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
    from pst_perception.evaluation.tables import training_tables
    from pst_perception.tasks import training

    if params_file:
        for name in (training.WEIGHTS, training.HISTORY, training.REPORT):
            check_output(output / name, True, [params_file])
    with o.progress() as progress:
        trained = training.train(
            config,
            data + (more_data or []),
            output,
            labels=labels or (),
            topic=topic,
            changes=o.assigned(changes),
            settings=o.read_parameters(params_file, param),
            seed=seed,
            device=device.value,
            cache=cache,
            resume=resume,
            force=force,
            progress=progress,
        )
    if trained:
        o.show(training_tables(trained.record)[0])
        o.out.print(f"Wrote {output / training.WEIGHTS} and {output / training.REPORT}", soft_wrap=True)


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
    from pst_perception.training.run import CACHE, Run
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
