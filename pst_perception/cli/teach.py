from pathlib import Path
from typing import Annotated

import typer

from pst_perception.cli import options as o
from pst_perception.files import check_output


def teach(
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file.")],
    bags: Annotated[list[Path] | None, typer.Argument(metavar="BAG...", help="Bags with the takes.")] = None,
    labels: Annotated[
        list[Path] | None, typer.Option(help="A CSV file of start,end,label: for each bag, or all.")
    ] = None,
    model: Annotated[str, typer.Option(help="The action model to add to: a shipped name or a file.")] = "everyday",
    remove: Annotated[list[str] | None, typer.Option(metavar="CLASS", help="Leave this class out.")] = None,
    mirror: Annotated[bool, typer.Option(help="Whether a gesture also counts with the other hand.")] = True,
    topic: o.TopicOption = None,
    device: o.DeviceOption = o.Device.auto,
    params_file: o.ParamsFileOption = None,
    param: o.ParamOption = None,
    force: o.ForceOption = False,
) -> None:
    """Add gestures to a model, from three takes of each. It keeps the classes that it has."""
    from pst_perception.evaluation.tables import Table
    from pst_perception.tasks import teaching

    check_output(output, force, [*(bags or ()), *(labels or ()), *o.input_files(model, params_file, param)])
    with o.progress() as progress:
        lesson = teaching.teach(
            bags or (),
            labels or (),
            model,
            remove=remove or (),
            mirror=mirror,
            topic=topic,
            settings=o.node_parameters(params_file, param, device),
            progress=progress,
        )
    lesson.model.save(output)
    rows = [
        [name, f"{right} of {takes}", ", ".join(lesson.alike[name])] for name, (right, takes) in lesson.right.items()
    ]
    o.show(Table("Each take, left out in turn", ["Gesture", "Recognised", "Looks like"], rows))
    o.out.print(f"Wrote {output}, with the classes: {', '.join(lesson.model.info.classes)}", soft_wrap=True)
