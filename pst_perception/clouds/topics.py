"""Which topics to read, of those that a ROS graph or a bag has. Nodes and replay both choose here."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from pst_perception.clouds.wire import CLOUD

AUTO = "auto"
LABEL_INFO = "pst_perception/msg/LabelInfo"
OWN_CLOUDS = ("activations", "filtered_points", "flow", "input_points", "labeled_points", "people_points")


class TfTopics(NamedTuple):
    dynamic: str
    static: str
    problem: str = ""  # Why a cloud without a pose can't be taken to stand still


def absolute(topic: str) -> str:
    """ROS 1 bags may leave out the first slash."""
    return "/" + topic.lstrip("/")


def sensor_topics(kinds: Mapping[str, str]) -> list[str]:
    """Of topics with their types, the clouds that aren't our nodes' outputs."""
    ours = {"/pst", *(_namespace(topic) for topic, kind in kinds.items() if kind == LABEL_INFO)}
    outputs = {f"{namespace}/{name}" for namespace in ours for name in OWN_CLOUDS}
    return sorted(topic for topic, kind in kinds.items() if kind == CLOUD and absolute(topic) not in outputs)


def choose_tf(wanted: str, cloud_topic: str, topics: Collection[str]) -> TfTopics:
    """One robot's tf, of the TFMessage `topics`. For `auto` it is that of the nearest namespace around the clouds."""
    there = {absolute(topic).removesuffix("_static") for topic in topics}
    robots = sorted(topic for topic in there if topic.endswith("/tf"))
    around = [topic for topic in robots if absolute(cloud_topic).startswith(topic.removesuffix("tf"))]
    chosen = max(around, key=len, default="/tf") if wanted == AUTO else absolute(wanted)
    problem = ""
    if chosen not in there and (robots or wanted != AUTO):
        problem = (
            f"there is no tf on {chosen} for {cloud_topic}. There is tf on: {', '.join(robots) or 'no topic'}. "
            "Set the parameter tf_topic to the sensor's, or fixed_frame to none if it stands still."
        )
    return TfTopics(chosen, f"{chosen}_static", problem)


def _namespace(topic: str) -> str:
    return absolute(topic).rpartition("/")[0]
