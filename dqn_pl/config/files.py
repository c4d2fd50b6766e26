"""YAML and JSON as people type it, and the recipes and sweeps that ship with the package."""

import codecs
import json
import os
import re
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import yaml
from yaml.scanner import ScannerError

from dqn_pl.support.errors import InputError, suggestion

MAX_BYTES = 100_000
MAX_DEPTH = 20
MAX_VALUES = 20_000

_INT = re.compile(r"[-+]?(0|[1-9][0-9_]{0,99})$")
_FLOAT = re.compile(
    r"[-+]?(([0-9][0-9_]*\.[0-9_]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9][0-9_]*[eE][-+]?[0-9]+"
    r"|\.(inf|Inf|INF))$|\.(nan|NaN|NAN)$"
)


class _Stored(yaml.resolver.Resolver):
    """Numbers as in YAML 1.2. Version 1.1 takes 1e-4 for text, 010 for 8 and 1:30 for 90."""

    yaml_implicit_resolvers = {
        first: [entry for entry in entries if entry[0].endswith(("bool", "null", "merge"))]
        for first, entries in yaml.resolver.Resolver.yaml_implicit_resolvers.items()
    }


class _Typed(_Stored):
    """People also write Python's None."""


_Stored.add_implicit_resolver("tag:yaml.org,2002:int", _INT, list("-+0123456789"))
_Stored.add_implicit_resolver("tag:yaml.org,2002:float", _FLOAT, list("-+.0123456789"))
_Typed.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("None$"), ["N"])


class _StoredLoader(_Stored, yaml.CSafeLoader): ...


class _TypedLoader(_Typed, yaml.CSafeLoader): ...


class _Dumper(_Typed, yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _problem(text: str, at: yaml.Node) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=at.start_mark)


def _check_nodes(root: yaml.Node) -> None:
    """Walks the document as its aliases expand it, and stops at the limits."""
    waiting, count = [(root, 0)], 0
    while waiting:
        node, depth = waiting.pop()
        count += 1 + len(node.value) // 100  # a long text, aliased often, is large too
        if count > MAX_VALUES:
            raise _problem(f"more than {MAX_VALUES:,} values, counting aliases", node)
        if depth > MAX_DEPTH:
            raise _problem(f"nested deeper than {MAX_DEPTH} levels", node)
        if isinstance(node, yaml.ScalarNode):
            continue
        children = node.value
        if isinstance(node, yaml.MappingNode):
            _check_keys([key for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
            children = [part for pair in node.value for part in pair]
        _refuse_commas_in_numbers(children)
        waiting += [(child, depth + 1) for child in children]


def _check_keys(keys: list[yaml.ScalarNode]) -> None:
    seen = set()
    for key in keys:
        if key.value in seen:
            raise _problem(f"the key {key.value} is given twice", key)
        seen.add(key.value)
        if key.value.lower() in ("on", "off", "yes", "no"):  # they are booleans only as values
            key.tag = "tag:yaml.org,2002:str"


def _refuse_commas_in_numbers(items: list[yaml.Node]) -> None:
    """YAML reads [1,024, 1,500] as four numbers. [256,256] is two, as its writer meant."""
    gaps = [after.start_mark.index - before.end_mark.index for before, after in pairwise(items)]
    split = r"-?\d+,(0\d+|\d{3}(\.\d+)?)" if max(gaps, default=0) > 1 else r"-?\d+,0\d+"
    for gap, (before, after) in zip(gaps, pairwise(items), strict=True):
        are_scalars = isinstance(before, yaml.ScalarNode) and isinstance(after, yaml.ScalarNode)
        if (
            gap == 1
            and are_scalars
            and re.fullmatch(split, text := f"{before.value},{after.value}")
        ):
            raise _problem(f"the comma in {text} splits it. Write 1024, 1_024 or 0.5", before)


def parse_yaml(text: str, where: object, stored: bool = False) -> Any:
    """The text of a file or a flag. What `dump_yaml` has `stored` needs no mending."""
    if not stored:
        # JSON writes an emoji as two escapes, which libyaml refuses.
        text = re.sub(r"\\ud[89ab]..\\ud[c-f]..", lambda pair: json.loads(f'"{pair[0]}"'), text)
        text = text.replace("\xa0", " ")  # web pages indent with no-break spaces
        text = re.sub(r"(?m)^[ \t]+(?=#|\r?$)", "", text)  # YAML takes a tab there for indentation
    try:
        loader = (_StoredLoader if stored else _TypedLoader)(text)
        if (root := loader.get_single_node()) is None:
            return None
        _check_nodes(root)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line if error.problem_mark else 0
        number = min(number, text.rstrip().count("\n"))  # an unclosed bracket is found past the end
        if re.match(rf"(.*\n){{{number}}} *\t", text) and type(error) is ScannerError:
            error.problem = "a tab indents this line, and YAML needs spaces"
        raise InputError(f"{where}, line {number + 1}: {error.problem}.") from error
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:  # as for `!!bool x`
        raise InputError(f"{where} is not YAML text: {str(error).splitlines()[0]}.") from error


def read_yaml(path: Path, stored: bool = False) -> dict[str, Any]:
    """A key that starts with x- or a dot is left out: it only holds anchors."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES:,} bytes.")
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = content.decode("utf-16" if is_wide else "utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not YAML text. Save it as UTF-8.") from error
    tree = parse_yaml(text, path, stored) or {}
    if not isinstance(tree, dict):
        raise InputError(f"{path} should hold lines of `key: value`.")
    return {key: value for key, value in tree.items() if not str(key).startswith(("x-", "."))}


def dump_yaml(tree: Any, inline: bool = False) -> str:
    style = {"default_flow_style": True, "width": 10**6} if inline else {}
    text: str = yaml.dump(tree, Dumper=_Dumper, sort_keys=False, allow_unicode=True, **style)  # type: ignore[call-overload]
    return text.removesuffix("...\n").strip() if inline else text


def shipped_root() -> Path:
    """A wheel carries configs/ and the like inside the package; a checkout has them beside it."""
    package = Path(__file__).parent.parent
    return package / "shipped" if (package / "shipped").is_dir() else package.parent


def shipped(kind: Literal["configs", "sweeps"]) -> dict[str, Path]:
    return {path.stem: path for path in sorted((shipped_root() / kind).glob("*.yaml"))}


def find(name: str | Path, kind: Literal["configs", "sweeps"], beside: Path = Path()) -> Path:
    """The file that a path or a shipped name stands for. An existing file wins."""
    path, known = beside / Path(name).expanduser(), shipped(kind)
    if os.path.exists(path) and not os.path.isdir(path):
        return path
    if str(name) in known:
        return known[str(name)]
    hint = suggestion(str(name), known) or f" Shipped: {', '.join(known)}."
    raise InputError(f"{str(name)[:100]} is neither a file nor one of the shipped {kind}.{hint}")
