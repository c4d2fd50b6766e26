"""Finds what a config rests on beyond its keys: the user's own code, and data files.

A class stands for its whole file, and for the user's files that this imports.
"""

import ast
import functools
import hashlib
import importlib.util
import pickle
import pkgutil
import sys
import sysconfig
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

import xxhash

from dqn_pl.config import Config, identity
from dqn_pl.config.environment import varied
from dqn_pl.config.keys import OWN_ARGUMENTS, named_code
from dqn_pl.support import secrets, trees

SCRIPT = "__main__.py"
_LIBRARY_FOLDERS = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
# Each module's digest when this process first met it. A reload gives a module a new spec.
_as_imported: dict[str, tuple[ModuleSpec, str]] = {}


@dataclass
class UserCode:
    files: dict[str, Path] = field(default_factory=dict)  # by path from the import root
    digests: dict[str, str] = field(default_factory=dict)  # of those
    data: dict[str, str] = field(default_factory=dict)  # a digest of each file that is an argument
    registrations: dict[str, str] = field(default_factory=dict)  # a digest for each Gymnasium id
    stale: list[str] = field(default_factory=list)  # edited since this process imported them
    in_a_script: str | None = None  # something that it names, which no file can vouch for


@functools.cache
def digest(source: bytes) -> str:
    """The same for sources that differ only in comments, docstrings and layout, in one Python."""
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
        keys = config.model_dump(include={"env", "model", "optimizer", "replay", "eval"})
        keys["callbacks"] = identity.learning_callbacks(config)
        environments = config.env.id, varied(config.env, config.eval.env).id
        for path in named_code(keys):
            _add_named(code, path.partition(":")[0] if path in environments else path)
        if "." in config.optimizer.name:
            _add_named(code, config.optimizer.name)
        for name in environments:
            _add_registration(code, name.rpartition(":")[2])
        for key, value in trees.leaves(keys):
            if isinstance(value, str) and set(OWN_ARGUMENTS) & set(key.split(".")):
                _add_data(code, value)
    return code


def _add_data(code: UserCode, argument: str) -> None:
    if argument in code.data:
        return
    with suppress(OSError, ValueError, RuntimeError):  # most text is no file's name
        if (path := Path(secrets.fill(argument)).expanduser()).is_file():
            with path.open("rb") as file:
                code.data[argument] = hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


def _add_registration(code: UserCode, name: str) -> None:
    import gymnasium  # slow, and a run folder is read without it

    if (spec := gymnasium.registry.get(name)) is None:
        return
    maker: Any = spec.entry_point
    arguments: tuple[Any, ...] = ()
    if isinstance(maker, functools.partial):
        maker, arguments = maker.func, (maker.args, maker.keywords)
    _add_named(code, maker)
    wrappers = [(one.entry_point, one.kwargs) for one in spec.additional_wrappers]
    made_by = getattr(maker, "__qualname__", str(maker).rpartition(":")[2])
    try:
        data = pickle.dumps((made_by, arguments, spec.max_episode_steps, spec.kwargs, wrappers), 5)
    except (pickle.PickleError, AttributeError, TypeError):
        data = b"__main__"
    code.registrations[name] = xxhash.xxh3_64_hexdigest(data)
    if b"__main__" in data:
        code.in_a_script = name
    for _, value in trees.leaves(spec.kwargs):
        if isinstance(value, str | Path):
            _add_data(code, str(value))


def _add_named(code: UserCode, path: Any) -> None:
    """`path` is that of a class or a module, or is the class itself."""
    try:
        named = pkgutil.resolve_name(path) if isinstance(path, str) else path
    except Exception:
        return
    home = getattr(named, "__module__", None) or getattr(named, "__name__", "")
    spelled = path.partition(":")[0] if isinstance(path, str) else home
    while spelled and spelled not in sys.modules:
        spelled = spelled.rpartition(".")[0]
    for name in spelled, home:  # the first may only pass on, or specialise, the second's class
        module = sys.modules.get(name)
        if name != "__main__" and getattr(module, "__spec__", None):
            _add_module(code, name)
            continue
        code.in_a_script = path if isinstance(path, str) else getattr(named, "__name__", name)
        if (script := Path(getattr(module, "__file__", None) or "")).is_file():
            _add_file(code, SCRIPT, script, package="")


def _add_module(code: UserCode, name: str) -> None:
    top = name.partition(".")[0]
    if top in ("", "__main__", "dqn_pl") or _is_a_library(top):
        return
    _add_module(code, parent := name.rpartition(".")[0])
    if parent and not getattr(_find(parent), "submodule_search_locations", None):
        return  # a name within a module, which looking for it would run
    if not (spec := _find(name)) or not spec.origin or not Path(spec.origin).is_file():
        return
    package = spec.parent or ""
    file = Path(*package.split("."), Path(spec.origin).name).as_posix()
    if file in code.files:
        return
    _add_file(code, file, Path(spec.origin), package)
    if name in sys.modules:
        if name not in _as_imported or _as_imported[name][0] is not spec:
            _as_imported[name] = spec, code.digests[file]
        if _as_imported[name][1] != code.digests[file]:
            code.stale.append(file)


def _add_file(code: UserCode, name: str, path: Path, package: str) -> None:
    """With the modules that it imports anywhere, even within a function."""
    source = path.read_bytes()
    code.files[name], code.digests[name] = path, digest(source)
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                _add_module(code, alias.name)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:  # each may be a module; its parent is added in any case
                    _add_module(code, f"{base}.{alias.name}")


def _find(name: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(name)
    except (ImportError, ValueError):  # it is missing, or was made by hand
        return None


def _is_a_library(package: str) -> bool:
    """An editable install is not: its files are the user's."""
    if package in sys.stdlib_module_names or (spec := _find(package)) is None:
        return True
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or []), ""))
    in_a_site = not {"site-packages", "dist-packages"}.isdisjoint(place.parts)
    return in_a_site or any(map(place.is_relative_to, _LIBRARY_FOLDERS))
