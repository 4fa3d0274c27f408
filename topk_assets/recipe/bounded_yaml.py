"""YAML whose cost is bounded by its length, and whose every fault is a YAMLError with a place."""

from typing import Any

import yaml

_DEEPEST = 50
_MOST_GROWTH = 100  # through aliases, with which nine lines can stand for a billion values
_LONGEST_NUMBER = 500


class BoundedLoader(yaml.SafeLoader):
    def __init__(self, stream: str | bytes) -> None:
        super().__init__(stream)
        self._room = _MOST_GROWTH * len(stream) + 1
        self._extents: dict[yaml.Node, tuple[int, int]] = {}  # characters and depth, expanded

    def get_single_node(self) -> yaml.Node | None:
        try:
            return super().get_single_node()
        except RecursionError:
            problem = "it is nested too deeply"
        except (ValueError, OverflowError):
            problem = "an escape or a number is out of range"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())

    def fetch_flow_collection_start(self, token: Any) -> None:
        if self.flow_level > _DEEPEST:  # the scanner's time grows with the square of this
            raise RecursionError
        super().fetch_flow_collection_start(token)

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        is_alias = self.check_event(yaml.AliasEvent)
        node = super().compose_node(parent, index)
        if not is_alias:
            self._extents[node] = self._measure(node)
        elif node not in self._extents:
            raise refusal(node, "this value contains itself; write it out")
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        kind = node.tag.rpartition(":")[2]
        if kind in ("int", "float") and len(node.value) > _LONGEST_NUMBER:
            raise refusal(node, "this number is too long; if it is text, put it in quotes")
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError, OverflowError):
            # PyYAML converts on trust: `2001-13-45`, `0b_`, `!!bool maybe`.
            raise refusal(node, f"this is no valid {kind}; if it is text, quote it") from None

    def construct_scalar(self, node: yaml.ScalarNode | yaml.MappingNode) -> str:
        """JSON writes an emoji as two escapes. PyYAML leaves them apart, as text with no UTF-8."""
        try:
            return super().construct_scalar(node).encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise refusal(node, "an escape stands for half a character; remove it") from None

    def _measure(self, node: yaml.Node) -> tuple[int, int]:
        if isinstance(node, yaml.ScalarNode):
            return len(node.value) + 1, 0
        is_mapping = isinstance(node, yaml.MappingNode)
        children = [each for pair in node.value for each in pair] if is_mapping else node.value
        size = 1 + sum(self._extents[child][0] for child in children)
        depth = 1 + max((self._extents[child][1] for child in children), default=0)
        if depth > _DEEPEST:
            raise refusal(node, "it is nested too deeply")
        if size > self._room:
            raise refusal(node, "its aliases repeat too much; write the values out")
        return size, depth


def refusal(node: yaml.Node, problem: str) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
