"""The publishers for a table of outputs."""

from collections.abc import Sequence
from importlib import import_module
from typing import Generic

from rclpy.node import Node
from rclpy.publisher import Publisher

from pst_perception.clouds import wire
from pst_perception.io.outputs import Origin, Output, Result

CLOUD_DEPTH = 16  # Clouds are large, but the slices of one scan are published together.
MESSAGE_DEPTH = 50


def message_class(kind: str) -> type:
    """Of a type such as 'sensor_msgs/msg/Image'."""
    module, _, name = kind.rpartition("/")
    return getattr(import_module(module.replace("/", ".")), name)


class Publishers(Generic[Result]):
    """What no one subscribes to isn't built."""

    def __init__(self, node: Node, outputs: Sequence[Output[Result]]) -> None:
        self.node = node
        self.outputs = outputs
        self._publishers: dict[str, Publisher] = {}
        for output in outputs:
            if output.kind != wire.TF:  # Which tf topic is the robot's is known only once its sensor is.
                self._publisher(f"{node.get_namespace().rstrip('/')}/{output.topic}", output.kind)

    @property
    def wanted(self) -> bool:
        return any(publisher.get_subscription_count() for publisher in list(self._publishers.values()))

    def publish(self, steps: Sequence[Result], origin: Origin) -> None:
        publishers = {output: self._publisher(output.full_topic(origin), output.kind) for output in self.outputs}
        wanted = [output for output, publisher in publishers.items() if publisher.get_subscription_count()]
        for step in steps:
            for output in wanted:
                for message in output.build(step, origin):
                    publishers[output].publish(wire.encode(message))

    def _publisher(self, topic: str, kind: str) -> Publisher:
        if topic not in self._publishers:
            depth = CLOUD_DEPTH if kind == wire.CLOUD else MESSAGE_DEPTH
            self._publishers[topic] = self.node.create_publisher(message_class(kind), topic, depth)
        return self._publishers[topic]
