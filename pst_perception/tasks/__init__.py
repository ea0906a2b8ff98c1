"""One description for each task. The nodes and the commands look it up here, and never ask which one it is."""

from typing import Any

from pst_perception.tasks.action import ActionTask
from pst_perception.tasks.flow import FlowTask
from pst_perception.tasks.people import PeopleTask
from pst_perception.tasks.segmentation import SegmentationTask
from pst_perception.tasks.task import Task

TASKS: dict[str, Task[Any]] = {
    "action": ActionTask(),
    "people": PeopleTask(),
    "segmentation": SegmentationTask(),
    "flow": FlowTask(),
}
