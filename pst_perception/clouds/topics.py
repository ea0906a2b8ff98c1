"""Which topics to read, of those that a ROS graph or a bag has. Nodes and replay both choose here."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from pst_perception.clouds.wire import CLOUD, COMPRESSED_IMAGE, IMAGE

AUTO = "auto"
LABEL_INFO = "pst_perception/msg/LabelInfo"
OWN_CLOUDS = ("activations", "filtered_points", "flow", "input_points", "labeled_points", "people_points")
COMPRESSED_SUFFIX = "/compressedDepth"
# Drivers say so in a depth topic's name. Gazebo's `depth_camera` and the Kinect's `rgb_to_depth` have colours.
DEPTH_NAME = re.compile(r"(?<!to_)depth(?!_?cam)", re.IGNORECASE)


class TfTopics(NamedTuple):
    dynamic: str
    static: str
    problem: str = ""  # Why a cloud without a pose can't be taken to stand still


def absolute(topic: str) -> str:
    """ROS 1 bags may leave out the first slash."""
    return "/" + topic.lstrip("/")


def sensor_topics(kinds: Mapping[str, str]) -> list[str]:
    """Of topics with their types, the clouds that aren't our nodes' outputs; or without any, the depth images."""
    ours = {"/pst", *(_namespace(topic) for topic, kind in kinds.items() if kind == LABEL_INFO)}
    outputs = {f"{namespace}/{name}" for namespace in ours for name in OWN_CLOUDS}
    clouds = sorted(topic for topic, kind in kinds.items() if kind == CLOUD and absolute(topic) not in outputs)
    return clouds or depth_topics(kinds)


def depth_topics(kinds: Mapping[str, str]) -> list[str]:
    """Those whose names say that they have depth images. One that is there both raw and compressed counts raw."""
    raw = {topic: topic for topic, kind in kinds.items() if kind == IMAGE}
    compressed = {
        topic.removesuffix(COMPRESSED_SUFFIX): topic
        for topic, kind in kinds.items()
        if kind == COMPRESSED_IMAGE and topic.endswith(COMPRESSED_SUFFIX)
    }
    return sorted(topic for name, topic in (compressed | raw).items() if DEPTH_NAME.search(name))


def camera_info_beside(topic: str) -> str:
    """As image_transport names it."""
    return f"{_namespace(topic.removesuffix(COMPRESSED_SUFFIX).removesuffix('/compressed'))}/camera_info"


def is_rectified(topic: str) -> bool:
    """As in `image_rect` and `depth/rect/image`. A CameraInfo doesn't say which of the two its images are."""
    return re.search(r"(?<![a-z])rect(ified)?(?![a-z])", topic) is not None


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
