"""One node's parameters from a ROS 2 parameter file, which may hold a whole robot's."""

import logging
import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from pst_perception.errors import PstError, one_line
from pst_perception.stream.settings import NODE_SETTINGS

EVERY_NODE = "/**"
DEFAULT_NAMESPACE = "/pst"
DEFAULT_NODE = f"{DEFAULT_NAMESPACE}/action"
PARAMETERS = {name for schema in NODE_SETTINGS.values() for name in schema.model_fields}
TYPO_SIMILARITY = 0.8  # As difflib measures it, from 0 to 1
log = logging.getLogger(__name__)


class Section(NamedTuple):
    pattern: str  # A node's full name, in which * stands for one part and ** for any number
    values: dict[str, yaml.Node]  # Not yet parsed, so that another node's bad value does no harm

    def matches(self, node: str) -> bool:
        wildcards = {"*": r"/\w+", "**": r"(/\w+)*"}
        parts = [wildcards.get(part, "/" + re.escape(part)) for part in self.pattern.split("/")[1:]]
        return re.fullmatch("".join(parts), node) is not None

    @property
    def is_shared(self) -> bool:
        """Whether it is for nodes of any name."""
        return self.pattern.endswith("*")


def read_node_parameters(file: Path, node: str | None) -> dict[str, Any]:
    """What ROS would give `node`: the sections that match its name, later over earlier. None takes our only node."""
    sections = _read_sections(file)
    node = _only_node(file, sections) if node is None else "/" + node.strip("/")
    own = [section for section in sections if section.matches(node)]
    is_named = any(section.pattern != EVERY_NODE for section in own)
    is_default = node in (f"{DEFAULT_NAMESPACE}/{task}" for task in NODE_SETTINGS)
    if not is_named and not (own and is_default):
        patterns = dict.fromkeys(section.pattern for section in sections)
        raise PstError(f"{file} has no section for {node}. Choose with -p node:=NAME. It has: {', '.join(patterns)}")
    values = {}
    for section in own:
        for name, value in section.values.items():
            if section.is_shared and len(own) < len(sections) and _is_for_other_nodes(name):
                log.info("%s: '%s' under %s is taken to be for other nodes.", file, name, section.pattern)
            else:
                values[name] = _parse(file, name, value)
    if is_named and (schema := NODE_SETTINGS.get(_base_name(node))):
        values.setdefault("model", schema.model_fields["model"].default)
    return values


def belongs_to_ros(name: str) -> bool:
    """Every node has these, and `ros2 param dump` writes them."""
    return name in ("use_sim_time", "start_type_description_service") or name.startswith("qos_overrides.")


def _read_sections(file: Path) -> list[Section]:
    try:
        # Loading would keep only the last of two equal keys, where ROS merges them.
        sections = list(_sections(yaml.compose(file.read_bytes(), yaml.SafeLoader), ""))
    except (yaml.YAMLError, RecursionError) as error:
        raise PstError(f"{file} is no valid YAML: {one_line(error)}") from None
    if not sections:
        raise PstError(f"{file} sets nothing under a key 'ros__parameters'")
    return sections


def _entries(tree: yaml.Node | None) -> list[tuple[str, yaml.Node]]:
    if not isinstance(tree, yaml.MappingNode):
        return []
    yaml.SafeLoader("").flatten_mapping(tree)  # Resolves `<<`.
    return [(str(key.value), branch) for key, branch in tree.value]


def _sections(tree: yaml.Node | None, pattern: str) -> Iterator[Section]:
    for key, branch in _entries(tree):
        if key != "ros__parameters":
            yield from _sections(branch, f"{pattern}/{key.strip('/')}".rstrip("/"))
        elif values := dict(_flattened(branch, "")):
            yield Section(pattern or EVERY_NODE, {name: values[name] for name in values if not belongs_to_ros(name)})


def _flattened(tree: yaml.Node, prefix: str) -> Iterator[tuple[str, yaml.Node]]:
    for key, branch in _entries(tree):
        if isinstance(branch, yaml.MappingNode):
            yield from _flattened(branch, f"{prefix}{key}.")
        else:
            yield prefix + key, branch


def _parse(file: Path, name: str, value: yaml.Node) -> Any:
    try:
        return yaml.SafeLoader("").construct_document(value)
    except Exception as error:  # PyYAML lets Python's own errors through, as for the date 2024-13-01.
        line = value.start_mark.line + 1
        raise PstError(
            f"{file}, line {line}: {name} is no valid YAML ({one_line(error)}). Put text in quotes."
        ) from None


def _only_node(file: Path, sections: list[Section]) -> str:
    """The one node of ours that the file speaks of. A node that was renamed is known only by its parameters."""
    named = [section for section in sections if section.pattern != EVERY_NODE]
    ours = [section for section in named if _may_be_ours(section)]
    nodes = [section.pattern for section in ours if "*" not in section.pattern]
    for section in sorted(ours, key=lambda section: section.is_shared):
        if not any(map(section.matches, nodes)):
            nodes.append(_example_node(section))
    nodes = list(dict.fromkeys(nodes))
    if not nodes:
        return DEFAULT_NODE
    if len(nodes) == 1 and (_base_name(nodes[0]) in NODE_SETTINGS or len(sections) == 1):
        return nodes[0]
    if len(nodes) == 1:
        nodes.append(DEFAULT_NODE)
    raise PstError(f"{file} has sections for several nodes. Choose with -p node:=NAME: {', '.join(nodes)}")


def _may_be_ours(section: Section) -> bool:
    known = len(section.values.keys() & PARAMETERS)
    if section.is_shared:
        return known > 0
    return _base_name(section.pattern) in NODE_SETTINGS or known > len(section.values) / 2


def _example_node(section: Section) -> str:
    """A name that a pattern with wildcards matches, as near to the default as it allows."""
    namespace, _, name = section.pattern.rpartition("/")
    return (
        re.sub(r"/\*+", DEFAULT_NAMESPACE, namespace) + "/" + (_base_name(DEFAULT_NODE) if section.is_shared else name)
    )


def _base_name(node: str) -> str:
    return node.rpartition("/")[2]


def _is_for_other_nodes(name: str) -> bool:
    return not get_close_matches(name, PARAMETERS, 1, TYPO_SIMILARITY)
