"""Safe YAML of a bounded size, whose every fault is a YAMLError with a place."""

from typing import Any

import yaml

MOST_CHARACTERS = 4 << 20  # also with its aliases written out: nine lines can be a billion values


def load_yaml(content: str | bytes, *, unique_keys: bool = True) -> Any:
    """`yaml.safe_load`, with a look at the nodes between its two halves."""
    if len(content) > MOST_CHARACTERS:
        raise yaml.YAMLError(f"it is larger than {MOST_CHARACTERS >> 20} MB")
    loader = yaml.SafeLoader(content)
    try:
        if (root := loader.get_single_node()) is None:
            return None
        _check(root, min(100 * len(content), MOST_CHARACTERS), unique_keys)
        return loader.construct_document(root)
    except RecursionError:
        raise _refusal(loader.get_mark(), "it is nested too deeply") from None
    except (ValueError, LookupError, AttributeError, TypeError, OverflowError) as error:
        # PyYAML converts on trust: `2001-13-45`, `0b_`, `!!bool maybe`.
        marks = [loader.get_mark(), *(node.start_mark for node in loader.recursive_objects)]
        problem = f"this value cannot be read ({error!s:.80}); if it is text, put it in quotes"
        raise _refusal(marks[-1], problem) from None


def _check(root: yaml.Node, most: int, unique_keys: bool) -> None:
    waiting, size = [root], 0
    while waiting:
        node = waiting.pop()
        if isinstance(node, yaml.ScalarNode):
            # JSON writes an emoji as two escapes, which PyYAML leaves apart.
            node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
            if node.tag.endswith(":int") and len(node.value) > 1000:  # Python could not print it
                raise _refusal(node.start_mark, "so long a number cannot be read")
        elif isinstance(node, yaml.MappingNode):
            waiting += (each for pair in node.value for each in pair)
            if unique_keys:
                _refuse_repeated_keys(node)
        else:
            waiting += node.value
        if (size := size + len(node.value)) > most:
            raise _refusal(node.start_mark, "its aliases repeat too much; write the values out")


def _refuse_repeated_keys(mapping: yaml.MappingNode) -> None:
    """PyYAML lets a repeated key silently replace the first."""
    seen = set()
    for key in (key for key, _ in mapping.value if isinstance(key, yaml.ScalarNode)):
        if key.value in seen:
            raise _refusal(key.start_mark, f"`{key.value}` is given twice; remove one")
        seen.add(key.value)


def _refusal(mark: Any, problem: str) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
