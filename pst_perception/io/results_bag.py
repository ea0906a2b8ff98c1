"""Writing what a node would publish to a bag."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pst_perception.clouds.wire import SECOND
from pst_perception.io import messages
from pst_perception.io.bags import write_bag
from pst_perception.io.outputs import Origin, Output
from pst_perception.stream.base import ModelStream
from pst_perception.stream.results import Stamped

LABEL_INFO_TOPIC = "/pst/label_info"
Result = TypeVar("Result", bound=Stamped)


@contextmanager
def results_bag(
    path: Path, outputs: Sequence[Output[Result]], topic: str, stream: ModelStream[Result]
) -> Iterator[Callable[[Result], None]]:
    """Yield the function that takes each result of the sensor's `topic`."""
    model = stream.model
    origin = Origin(topic, model)
    recorded = [output for output in outputs if output.in_bags and output.is_on(stream.settings)]
    reported: int | None = None  # The time of the last diagnostics

    def record(step: Result) -> None:
        nonlocal reported
        time = max(step.stamp, 0)
        if reported is None:
            write(LABEL_INFO_TOPIC, time, messages.label_info(model.name, model.info.classes))
            reported = time
        for output in recorded:
            for message in output.build(step, origin):
                write(output.full_topic(origin), time, message)
        if (seconds := abs(time - reported) / SECOND) >= 1:
            reports = {topic: stream.health.report(seconds)}
            write("/diagnostics", time, messages.diagnostics(time, model.device.type, reports))
            reported = time

    with write_bag(path, latched=[LABEL_INFO_TOPIC]) as write:
        yield record
