"""Settings as ROS parameters."""

import logging
from array import array
from difflib import get_close_matches
from typing import TypeVar

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from pst_perception.stream.settings import InputSettings, valid_values

S = TypeVar("S", bound=InputSettings)
TYPO = 0.8  # A name at least this similar to one of ours is taken for a slip.
log = logging.getLogger(__name__)


def declare(node: Node, schema: type[S]) -> S:
    """Check what the user has set, and declare every setting with its type, description and valid values."""
    # rclpy has no public view of the parameters that were set but aren't declared, and a typo must not pass.
    given = {name: parameter.value for name, parameter in node._parameter_overrides.items()}
    given = {name: value for name, value in given.items() if not _belongs_to_ros(name)}
    # Sections under /** and a parent launch file's parameters also reach nodes that they aren't meant for.
    foreign = [name for name in given if not get_close_matches(name, schema.model_fields, 1, TYPO)]
    if foreign:
        log.warning("Ignored, as this node has no such parameters: %s", ", ".join(foreign))
    settings = schema.parse({name: value for name, value in given.items() if name not in foreign})
    for name, field in schema.model_fields.items():
        descriptor = ParameterDescriptor(
            description=field.description,
            additional_constraints=valid_values(field),
            read_only=name not in schema.LIVE,
            dynamic_typing=name in schema.LIVE,  # So that 1 may stand for 1.0; the schema checks the type.
        )
        node.declare_parameter(name, plain(getattr(settings, name)), descriptor, ignore_override=True)
    return settings


def _belongs_to_ros(name: str) -> bool:
    return name in ("use_sim_time", "start_type_description_service") or name.startswith("qos_overrides.")


def plain(value: object) -> object:
    """ROS and the settings both take a list, but each gives its own kind of sequence."""
    return list(value) if isinstance(value, tuple | array) else value
