"""Nested dicts, lists and tuples."""

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any


def leaves(node: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each value, under its dotted key. The items of a list are numbered."""
    if not isinstance(node, Mapping | list | tuple):
        yield key, node
        return
    children = node.items() if isinstance(node, Mapping) else enumerate(node)
    for name, child in children:
        yield from leaves(child, f"{key}.{name}" if key else str(name))


def map_leaves(change: Callable[[str, Any], Any], node: Any, key: str = "") -> Any:
    """A copy of a config's tree, with `change(dotted key, value)` in the place of each value."""
    prefix = f"{key}." if key else ""
    if type(node) is dict:
        return {name: map_leaves(change, item, f"{prefix}{name}") for name, item in node.items()}
    if type(node) is list:
        return [map_leaves(change, item, f"{prefix}{index}") for index, item in enumerate(node)]
    return change(key, node)


def replace(node: Any, where: Callable[[Any], object], by: Callable[[Any], Any]) -> Any:
    """A copy with `by(part)` in the place of each key, value or branch that `where` picks."""
    if where(node):
        return by(node)
    if type(node) in (list, tuple):
        return type(node)(replace(item, where, by) for item in node)
    if isinstance(node, dict):
        changed = copy.copy(node)  # keeps its class, and the attributes that a state_dict has
        changed.clear()
        for key, value in node.items():
            changed[replace(key, where, by)] = replace(value, where, by)
        return changed
    return node
