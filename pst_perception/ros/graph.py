"""What a node sees of the ROS graph."""

from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.validate_topic_name import validate_topic_name

from pst_perception.clouds.topics import LABEL_INFO, sensor_topics
from pst_perception.clouds.wire import SENSOR_KINDS
from pst_perception.errors import PstError


def resolve(node: Node, topic: str) -> str:
    """A topic's full name, after remapping."""
    try:
        validate_topic_name(topic.strip())
    except InvalidTopicNameException as error:
        raise PstError(f"wrong parameter: '{topic}' is no topic name. {str(error).splitlines()[0]}") from None
    return node.resolve_topic_name(topic.strip())


def is_remapped(node: Node, topic: str) -> bool:
    return node.resolve_topic_name(topic) != node.resolve_topic_name(topic, only_expand=True)


def published(node: Node, kind: str) -> list[str]:
    """The topics of a type that have a publisher. The graph also lists those that only have subscribers."""
    return [name for name, kinds in node.get_topic_names_and_types() if kind in kinds and node.count_publishers(name)]


def sensors(node: Node) -> list[str]:
    """The sensors' topics that are published, and not by our nodes, however their outputs are remapped."""
    label_topics = published(node, LABEL_INFO)
    ours = {publisher for topic in label_topics for publisher in _publishers(node, topic)}
    kinds = {topic: kind for topic, kind in sensor_kinds(node).items() if _publishers(node, topic) - ours}
    return sensor_topics(kinds | dict.fromkeys(label_topics, LABEL_INFO))


def sensor_kinds(node: Node) -> dict[str, str]:
    """The published topics of clouds and images, with their publishers' types."""
    topics = [name for name, kinds in node.get_topic_names_and_types() if set(kinds) & set(SENSOR_KINDS)]
    publishers = ((topic, one) for topic in topics for one in node.get_publishers_info_by_topic(topic))
    return {topic: one.topic_type for topic, one in publishers if one.topic_type in SENSOR_KINDS}


def _publishers(node: Node, topic: str) -> set[tuple[str, str]]:
    return {(one.node_namespace, one.node_name) for one in node.get_publishers_info_by_topic(topic)}
