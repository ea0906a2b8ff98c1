"""The `pst` command."""

import atexit
import gc
import logging
import sys

import typer

from pst_perception.cli import bench, convert, demo, doctor, evaluate, play, run, teach, train, view

app = typer.Typer(
    help="Action recognition, segmentation and scene flow on point cloud streams.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("run")(run.run)
app.command("eval")(evaluate.evaluate)
app.command("teach")(teach.teach)
app.command("train")(train.train)
app.command("sweep")(train.sweep)
app.command("import-checkpoint")(train.import_checkpoint)
app.command("view")(view.view)
app.command("bench")(bench.bench)
app.command("convert")(convert.convert)
app.command("play")(play.play)
app.command("demo")(demo.demo)
app.command("doctor")(doctor.doctor)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logging.basicConfig(format="%(message)s")
    logging.getLogger("pst_perception").setLevel(logging.INFO)
    atexit.register(gc.freeze)  # Collecting torch's modules at exit takes half a second.
    app(prog_name="pst")
