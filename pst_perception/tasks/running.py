"""From a model's name and a node's parameters to a stream, as the commands open it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pst_perception.ops.cpu import set_threads
from pst_perception.ops.device import choose_device
from pst_perception.stream.model import AnyModel, load_model
from pst_perception.stream.tasks import AnyStream, open_stream
from pst_perception.tasks import TASKS
from pst_perception.tasks.task import Parameters, Task


class Setup(NamedTuple):
    task: Task[Any]
    model: AnyModel
    parameters: Parameters

    @classmethod
    def load(cls, name: str | Path | None, parameters: Mapping[str, object] | None) -> "Setup":
        """Without a `name`, the model is that of the parameters."""
        given = dict(parameters or {})
        model = load_model(name or str(given.get("model", "action")))
        task = TASKS[model.info.task]
        return cls(task, *task.node_model(model, given))

    def open_stream(self) -> AnyStream:
        """On the parameters' `device`, with their number of `threads`."""
        settings = self.task.settings.parse(self.parameters)
        set_threads(settings.threads)
        self.model.network.to(choose_device(settings.device))
        return open_stream(self.model, settings)
