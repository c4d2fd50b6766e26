"""How a file, a mapping or a flag is laid over what came before it.

Nested and dotted keys mean the same. A number in a dotted key is an index into a list, and a key
that ends in `+` appends to one. Otherwise mappings merge, and lists and plain values replace.
"""

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, get_args

from dqn_pl.config.keys import OWN_ARGUMENTS, fields
from dqn_pl.config.schema import Config
from dqn_pl.config.values import ClassSpec, class_list, typed_list
from dqn_pl.support.errors import InputError

_LISTS = {tuple(key.split(".")): f for key, f in fields() if isinstance(f.default, list)}
_CLASS_LISTS = {
    path
    for path, field in _LISTS.items()
    if any(isinstance(t, type) and issubclass(t, ClassSpec) for t in get_args(field.annotation))
}
_MAY_BE_LEFT_OUT = {"init_from", "branch_from", "allow_code_change", "trust_code"}


class _Index(str):
    """A number in a dotted key, as opposed to a key of the user's own that happens to be one."""


class Assignment(NamedTuple):
    path: tuple[Any, ...]
    value: Any
    appends: bool = False

    @property
    def key(self) -> str:
        return ".".join(map(str, self.path))[:200]


Layer = list[Assignment]


def read_layer(tree: Mapping[Any, Any]) -> Layer:
    """One source's assignments, the outer ones first. A key given twice is refused."""
    layer = sorted(
        _assignments(tree, ()), key=lambda a: (len(a.path), a.path[-1] != "class_path", a.appends)
    )
    given: dict[tuple[Any, ...], Assignment] = {}
    for assignment in layer:
        path = assignment.path
        for earlier in (given[path[:n]] for n in range(len(path) + 1) if path[:n] in given):
            has_parts = isinstance(earlier.value, list | Mapping) or earlier.path in _CLASS_LISTS
            if not has_parts or (earlier.path == path and not assignment.appends):
                raise InputError(f"The key {earlier.key} is given twice.")
        given[path] = assignment
    return layer


def is_whole(layer: Layer) -> bool:
    """As a stored or printed config is: it gives every section, and every key that stands alone."""
    return {each.path[0] for each in layer} >= Config.model_fields.keys() - _MAY_BE_LEFT_OUT


def _assignments(tree: Mapping[Any, Any], outer: tuple[Any, ...]) -> Iterator[Assignment]:
    is_own = any(part in OWN_ARGUMENTS for part in outer)
    for key, value in tree.items():
        appends = not is_own and str(key).endswith("+")
        parts = [key] if is_own else map(_part, str(key).removesuffix("+").split("."))
        path = (*outer, *parts)
        if len(path) > 100:
            raise InputError(f"The key {'.'.join(map(str, path[:5]))}... has over 100 parts.")
        if isinstance(value, Mapping) and value and not appends:
            yield from _assignments(value, path)
        else:
            yield Assignment(path, value, appends)


def _part(text: str) -> str:
    return _Index(text) if text.isdecimal() and len(text) < 20 else text


def apply(assignments: Iterable[Assignment]) -> dict[str, Any]:
    """The nested keys that the assignments make, in order."""
    tree: dict[str, Any] = {}
    for assignment in assignments:
        _assign(tree, assignment)
    return tree


def nest(tree: Mapping[str, Any]) -> dict[str, Any]:
    return apply(read_layer(tree))


def _assign(tree: dict[str, Any], assignment: Assignment) -> None:
    path, value = assignment.path, copy.deepcopy(assignment.value)
    holder: Any = tree
    for depth in range(1, len(path)):
        holder = _enter(holder, path[:depth], assignment)
    slot = _slot(holder, path, assignment)
    old = _present(holder, slot, path)
    if path in _CLASS_LISTS:
        value = class_list(value)
    elif path in _LISTS:
        value = typed_list(value)
    elif path[:-1] in _CLASS_LISTS and isinstance(holder, list) and isinstance(value, str):
        value = {"class_path": value}
    if assignment.appends:
        if not isinstance(old, list):
            raise InputError(f"{assignment.key}+ cannot append: there is no list at that key.")
        value = [*old, *(value if isinstance(value, list) else [value])]
    elif isinstance(value, Mapping) and isinstance(old, Mapping):
        return  # an empty mapping adds nothing
    if slot == "class_path" and old not in (None, value):
        holder.pop("init_args", None)  # they were the other class's
    holder[slot] = value


def _enter(holder: Any, path: tuple[Any, ...], assignment: Assignment) -> Any:
    """The list or mapping at `path`, in which the assignment's next part lies."""
    slot, following = _slot(holder, path, assignment), assignment.path[len(path)]
    node = holder[slot] = _present(holder, slot, path)
    if isinstance(following, _Index):
        if not isinstance(node, list | dict):
            where = ".".join(map(str, path))
            raise InputError(f"{assignment.key}: {where} holds no list. Give the whole list first.")
        return node
    if path in _CLASS_LISTS:  # with no index, a class replaces the list and the rest edit its last
        if not node or (following == "class_path" and len(node) > 1):
            node[:] = [{}]
        holder, slot = node, -1
    if not isinstance(holder[slot], dict):
        holder[slot] = {}
    return holder[slot]


def _slot(holder: Any, path: tuple[Any, ...], assignment: Assignment) -> Any:
    part = path[-1]
    if not isinstance(part, _Index):
        return part
    if isinstance(holder, dict):
        return int(part) if int(part) in holder else str(part)
    if int(part) >= len(holder):
        where = ".".join(map(str, path[:-1]))
        raise InputError(
            f"{assignment.key}: the length of {where} is {len(holder)}, and indices count from 0."
            f" To add to it, use {where}+."
        )
    return int(part)


def _present(holder: Any, slot: Any, path: tuple[Any, ...]) -> Any:
    if isinstance(holder, list) or slot in holder:
        return holder[slot]
    return copy.deepcopy(_LISTS[path].default) if path in _LISTS else None
