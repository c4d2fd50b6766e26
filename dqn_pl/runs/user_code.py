"""Finds the code behind a config's class paths: the user's files, and libraries' versions.

A class stands for its whole file, and for the user's files that this imports.
"""

import ast
import functools
import importlib.metadata
import importlib.util
import pickle
import pkgutil
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

import xxhash

from dqn_pl.config import Config, identity
from dqn_pl.config.environment import varied
from dqn_pl.config.games import MINATAR_PREFIX
from dqn_pl.config.sections.env import EnvConfig

SCRIPT = "__main__.py"
_LIBRARY_FOLDERS = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
# Each module's digest when this process first met it. A reload gives a module a new spec.
_as_imported: dict[str, tuple[ModuleSpec, str]] = {}


@dataclass
class UserCode:
    files: dict[str, Path] = field(default_factory=dict)  # by path from the import root
    digests: dict[str, str] = field(default_factory=dict)  # of those
    libraries: dict[str, str] = field(default_factory=dict)
    registrations: dict[str, str] = field(default_factory=dict)  # a digest for each Gymnasium id
    stale: list[str] = field(default_factory=list)  # edited since this process imported them
    in_a_script: str | None = None  # something that it names, which no file can vouch for


@functools.cache
def digest(source: bytes) -> str:
    """The same for sources that differ only in comments, docstrings and layout."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # a compiled module, or a file in mid-edit
        return identity.fingerprint(source.hex())
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [line for line in body if not _does_nothing(line)]
    return identity.fingerprint(ast.unparse(tree))


def _does_nothing(line: ast.AST) -> bool:
    is_docstring = isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)
    return is_docstring or isinstance(line, ast.Pass)


def find_user_code(*configs: Config) -> UserCode:
    """Imports what the configs name. What cannot be imported is for its builder to report."""
    code = UserCode()
    for config in configs:
        tree = config.model_dump(include={"env", "model", "optimizer", "replay", "eval"})
        callbacks = [spec.model_dump() for spec in identity.learning_callbacks(config)]
        for path in *_class_paths([tree, callbacks]), config.optimizer.name:
            _add_named(code, path if "." in path or ":" in path else None)
        for env in config.env, varied(config.env, config.eval.env):
            _add_environment(code, env)
    return code


def _class_paths(tree: Any) -> Iterator[str]:
    if isinstance(tree, dict) and isinstance(tree.get("class_path"), str):
        yield tree["class_path"]
    for branch in (
        tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ()
    ):
        yield from _class_paths(branch)


def _add_environment(code: UserCode, env: EnvConfig) -> None:
    import gymnasium  # slow, and a run folder is read without it

    module, _, name = env.id.rpartition(":")
    _add_named(code, module or None)  # which registers the environment
    if name.startswith(MINATAR_PREFIX):  # registered only when it is first made
        _add_named(code, "minatar")
    elif spec := gymnasium.registry.get(name):
        maker: Any = spec.entry_point
        arguments = (maker.args, maker.keywords) if isinstance(maker, functools.partial) else ()
        _add_named(code, maker := maker.func if arguments else maker)
        wrappers = [(one.entry_point, one.kwargs) for one in spec.additional_wrappers]
        made_by = getattr(maker, "__qualname__", str(maker).rpartition(":")[2])
        try:
            data = pickle.dumps(
                (made_by, arguments, spec.max_episode_steps, spec.kwargs, wrappers), 5
            )
        except (pickle.PickleError, AttributeError, TypeError):
            data = b"__main__"
        code.registrations[name] = xxhash.xxh3_64_hexdigest(data)
        if b"__main__" in data:
            code.in_a_script = name


def _add_named(code: UserCode, path: Any) -> None:
    try:
        named = pkgutil.resolve_name(path) if isinstance(path, str) else path
    except Exception:
        return
    if named is None:
        return
    home = getattr(named, "__module__", None) or getattr(named, "__name__", "")
    spelled = path.partition(":")[0] if isinstance(path, str) else home
    while spelled and spelled not in sys.modules:
        spelled = spelled.rpartition(".")[0]
    for name in spelled, home:  # the first may only pass on, or specialise, the second's class
        module = sys.modules.get(name)
        if name != "__main__" and getattr(module, "__spec__", None):
            _add_module(code, name, is_named=True)
            continue
        code.in_a_script = path if isinstance(path, str) else getattr(named, "__name__", name)
        if (script := Path(getattr(module, "__file__", None) or "")).is_file():
            code.files[SCRIPT], code.digests[SCRIPT] = script, digest(script.read_bytes())
            _add_imports(code, script.read_bytes(), package="")


def _add_module(code: UserCode, name: str, is_named: bool = False) -> None:
    top = name.partition(".")[0]
    if top in ("", "__main__") or not (top_spec := _find(top)):
        return
    if top == "dqn_pl" or _is_installed(top_spec):
        if is_named and top != "dqn_pl" and top not in sys.stdlib_module_names:
            code.libraries[top] = _version(top)
        return
    _add_module(code, name.rpartition(".")[0])
    if not (spec := _find(name)) or not spec.origin or not Path(spec.origin).is_file():
        return
    folders = name.split(".")[: None if spec.submodule_search_locations else -1]
    file = "/".join([*folders, Path(spec.origin).name])
    if file not in code.files:
        code.files[file] = Path(spec.origin)
        code.digests[file] = digest(source := code.files[file].read_bytes())
        if name in sys.modules:
            if _as_imported.get(name, (None, ""))[0] is not spec:
                _as_imported[name] = spec, digest(source)
            code.stale += [file] * (_as_imported[name][1] != digest(source))
        _add_imports(code, source, spec.parent or "")


def _add_imports(code: UserCode, source: bytes, package: str) -> None:
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                _add_module(code, alias.name)
        elif isinstance(node, ast.ImportFrom):
            above = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            base = ".".join(filter(None, [*above, node.module]))
            for alias in node.names:  # each may be a module; its parent is added in any case
                _add_module(code, f"{base}.{alias.name}")


def _find(name: str) -> ModuleSpec | None:
    """Without running anything, which importlib's find_spec does to a module's parents."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    if "." not in name:
        return importlib.util.find_spec(name)
    parent = _find(name.rpartition(".")[0])
    folders = parent and parent.submodule_search_locations
    # A namespace package within a package that was never imported cannot be described.
    with suppress(KeyError):
        return PathFinder.find_spec(name, list(folders)) if folders else None
    return None


def _is_installed(spec: ModuleSpec) -> bool:
    """An editable install is not: its files are the user's."""
    if spec.name in sys.stdlib_module_names:
        return True
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or []), ""))
    if any(map(place.is_relative_to, _LIBRARY_FOLDERS)):
        return True
    in_a_site = not {"site-packages", "dist-packages"}.isdisjoint(place.parts)
    top = place.parent if spec.origin and spec.submodule_search_locations else place
    return in_a_site or top.name in _installed_in(top.parent)


@functools.cache
def _installed_in(folder: Path) -> set[str]:
    """What pip put in a folder, as `--target` or a cluster's module does."""
    records = (record.read_text("utf-8") for record in folder.glob("*.dist-info/RECORD"))
    return {line.partition(",")[0].partition("/")[0] for text in records for line in text.split()}


@functools.cache
def _version(package: str) -> str:
    with suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(package)
    names = importlib.metadata.packages_distributions().get(package)  # slow, so second
    return importlib.metadata.version(names[0]) if names else "unknown"
