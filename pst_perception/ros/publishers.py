"""The publishers for a table of outputs."""

from collections.abc import Sequence
from importlib import import_module
from typing import Generic

from rclpy.node import Node

from pst_perception.clouds import wire
from pst_perception.io.outputs import Origin, Output, Result

CLOUD_DEPTH = 2  # Clouds are large, and only the newest are of use.
MESSAGE_DEPTH = 50


def message_class(kind: str) -> type:
    """Of a type such as 'sensor_msgs/msg/Image'."""
    module, _, name = kind.rpartition("/")
    return getattr(import_module(module.replace("/", ".")), name)


class Publishers(Generic[Result]):
    """What no one subscribes to isn't built."""

    def __init__(self, node: Node, outputs: Sequence[Output[Result]]) -> None:
        self._publishers = {}
        for output in outputs:
            depth = CLOUD_DEPTH if output.kind == wire.CLOUD else MESSAGE_DEPTH
            self._publishers[output] = node.create_publisher(message_class(output.kind), output.topic, depth)

    @property
    def wanted(self) -> bool:
        return any(publisher.get_subscription_count() for publisher in self._publishers.values())

    def publish(self, steps: Sequence[Result], origin: Origin) -> None:
        wanted = [pair for pair in self._publishers.items() if pair[1].get_subscription_count()]
        for step in steps:
            for output, publisher in wanted:
                for message in output.build(step, origin):
                    publisher.publish(wire.encode(message))
