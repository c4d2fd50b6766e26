"""`load_config`: from recipes, files, stored runs and overrides to one checked Config."""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from dqn_pl.config import Config
from dqn_pl.config.files import find, read_yaml, shipped
from dqn_pl.config.keys import as_tree, refuse_mistyped_text, validate
from dqn_pl.config.layers import Layer, is_whole, read_layer
from dqn_pl.config.merging import merge
from dqn_pl.config.needs import in_effect
from dqn_pl.runs import inheritance
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.migrations.configs import is_older, upgrade_config
from dqn_pl.support.errors import InputError

Source = str | Path | Mapping[str, Any] | Config
_SECTIONS = {name for name, field in Config.model_fields.items() if field.description is None}


class Flag(dict[str, Any]):
    """One key of a command line. Each lies on the one before, but they are checked together."""


def load_config(*sources: Source, check_unused: bool = True) -> Config:
    """Merges recipe names, files and mappings (dotted or nested). Later ones win.

    >>> load_config("nature2015", {"env.id": "Pong"}).env.id
    'pong'
    """
    names: list[str] = []  # of the files
    layers: list[Layer] = []
    users: list[Layer] = []  # those that are neither a shipped recipe nor a checked Config
    for previous, source in zip((None, *sources), sources, strict=False):
        if isinstance(source, Config):
            layers.append(read_layer(as_tree(source)))
        elif isinstance(source, Mapping):
            layers.append(layer := _typed(source))
            if isinstance(source, Flag) and isinstance(previous, Flag):
                layer = users.pop() + layer
            users.append(layer)
        else:
            path = find(source, "configs")
            names.append(path.stem)
            layers.append(layer := _read(path))
            if path not in shipped("configs").values():
                users.append(layer)
    _check_label(users, names or ["nature2015"])  # whose keys are the defaults
    if names:
        layers.insert(0, read_layer({"recipe": "+".join(names)}))
    config = merge(inheritance.with_inherited(layers, users), users if check_unused else [])
    if _is_its_parents_config(config, users):
        return config.model_copy(update={"run_dir": None})
    return config


def _typed(tree: Mapping[str, Any]) -> Layer:
    # A section whose lines are all commented out reads as null.
    layer = read_layer({k: v for k, v in tree.items() if v is not None or k not in _SECTIONS})
    for each in layer:
        refuse_mistyped_text(each.key, each.value)
    return layer


def _read(path: Path) -> Layer:
    run = RunFolder(path.parent)
    if path.name == run.config.name and run.marker.exists():
        tree = run.read_keys() | {"run_dir": run.path}  # wherever it has been moved to
        return read_layer(_without_unused(tree) if is_older(read_yaml(path, stored=True)) else tree)
    tree = read_yaml(path)
    return _typed(_without_unused(upgrade_config(tree)) if is_older(tree) else tree)


def _without_unused(tree: dict[str, Any]) -> dict[str, Any]:
    """Earlier releases stored and printed the keys that do nothing too."""
    return in_effect(validate(Config, tree))


def _check_label(users: Sequence[Layer], loaded: Sequence[str]) -> None:
    """The key `recipe` loads nothing, so it must not pass one agent off as another."""
    typed = chain.from_iterable(layer for layer in users if not is_whole(layer))
    for label in (str(each.value) for each in typed if each.key == "recipe"):
        is_file = label.endswith((".yaml", ".yml", ".json"))
        if is_file or (label in shipped("configs") and label not in loaded):
            raise InputError(
                f"recipe is only a label, and loads nothing. Use --config {label[:100]}, or base in"
                " a sweep. If you meant a label, choose one that names no recipe or file."
            )


def _is_its_parents_config(config: Config, users: Sequence[Layer]) -> bool:
    """A run's config.yaml, with that run as the parent, means a child in a folder of its own."""
    naming = [layer for layer in users if any(each.key == "run_dir" for each in layer)]
    if config.run_dir is None or not naming or not is_whole(naming[-1]):
        return False
    folder = Path(config.run_dir).expanduser().resolve()
    parents = filter(None, (config.init_from, config.branch_from))
    return any(Path(parent).expanduser().resolve().is_relative_to(folder) for parent in parents)
