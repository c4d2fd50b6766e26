"""The configs that a sweep file and its flags stand for."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from dqn_pl.config import Config, load_config
from dqn_pl.config.files import find, read_yaml
from dqn_pl.config.games import resolve_game
from dqn_pl.config.keys import flatten, lookup, validate
from dqn_pl.config.layers import read_layer
from dqn_pl.config.redaction import redact
from dqn_pl.runs.study import BASE, SETTING, cell_label
from dqn_pl.support.errors import InputError
from dqn_pl.sweep.schema import SET_BY_THE_SWEEP, Base, Range, SweepFile


class Sweep:
    """A sweep file under the flags of its command, each of which is one key and its value."""

    def __init__(self, name: str | Path, flags: Iterable[Mapping[str, Any]] = ()) -> None:
        path = find(name, "sweeps")
        self.name = path.stem
        tree = _with_dotted_keys(read_yaml(path))
        self._flags: list[Mapping[str, Any]] = []
        for flag in flags:
            tree = self._take(tree, flag)
        self.file = validate(SweepFile, tree)
        self._check_flags()
        self._folder = path.parent
        self._defaults: dict[str, Any] = {}

    def keep_rules_of(self, anchor_config: Mapping[str, Any]) -> None:
        """A study that release 1.0 began goes on under that release's defaults off Atari."""
        if anchor_config["env"].get("atari_rules", True):
            self._defaults = {"env.atari_rules": True}

    def _take(self, tree: dict[str, Any], flag: Mapping[str, Any]) -> dict[str, Any]:
        """The file's keys after the flag. A config key joins the overrides."""
        ((key, value),) = flag.items()
        head, _, rest = key.partition(".")
        if head == "overrides" and rest:
            self._flags.append({rest: value})
        elif isinstance(tree.get("grid"), dict) and key in tree["grid"]:
            if key == BASE and isinstance(value, list):
                raise InputError("--base would merge those recipes. To compare them: --grid.base.")
            return tree | {"grid": tree["grid"] | {key: [value]}}
        elif key in SweepFile.model_fields:
            return _with_dotted_keys(tree | {key: value})
        elif head in ("grid", "search") and isinstance(tree.get(head, {}), dict):
            tree = tree | {BASE: None} if rest == BASE else tree
            return _with_dotted_keys(tree | {head: tree.get(head, {}) | {rest: value}})
        else:
            self._flags.append(flag)
        return tree

    def _check_flags(self) -> None:
        """A flag that the cells would overwrite is refused."""
        varied = [*({key: None} for key in self.file.varied), *self.file.settings.values()]
        paths = {each.path for keys in varied for each in read_layer(keys) if not each.appends}
        for given in (each for flag in self._flags for each in read_layer(flag)):
            if given.key in SET_BY_THE_SWEEP:
                raise InputError(f"The sweep sets {given.key} itself; use --seeds and --sweep_dir.")
            if any(given.path[: len(path)] == path for path in paths):
                raise InputError(f"--{given.key} cannot be given: the sweep varies it.")

    def config(self, params: Mapping[str, Any]) -> Config:
        """The config of one cell or candidate, before its seed and labels."""
        setting = dict(self.file.settings.get(params.get(SETTING, ""), {}))
        keys = {key: value for key, value in params.items() if key != SETTING}
        try:
            bases = self._find_bases(keys.pop(BASE, setting.pop(BASE, self.file.base)))
            return load_config(
                self._defaults, *bases, self.file.overrides, *self._flags, setting, keys
            )
        except InputError as error:
            where = f"With {cell_label(params)}: " if params else ""
            raise InputError(f"{where}{error}") from error

    def _find_bases(self, base: Any) -> list[Path]:
        base = validate(Base, {} if base is None else {BASE: base}).base
        names = [base] if isinstance(base, str) else base
        return [find(name, "configs", beside=self._folder) for name in names]

    @functools.cached_property
    def cells(self) -> list[tuple[dict[str, Any], Config]]:
        """Every combination, its values as the config has them (1e6 as 1000000), secrets hidden."""
        cells: dict[str, tuple[dict[str, Any], Config]] = {}
        for typed in self._search_corners() if self.file.search else self._combinations():
            config = self.config(typed)
            tree: Any = config.model_dump(mode="json") | {SETTING: typed.get(SETTING)}
            params = redact({key: _as_stored(tree, key, value) for key, value in typed.items()})
            if repr(params) in cells and not self.file.search:
                raise InputError(f"The grid holds {cell_label(params)} twice.")
            cells[repr(params)] = params, config
            if self.file.search and not config.eval.final_games:
                raise InputError("A tuning study needs scores: eval.final_games cannot be 0.")
        if not cells:
            raise InputError("exclude leaves nothing to run.")
        return list(cells.values())

    def _combinations(self) -> Iterator[dict[str, Any]]:
        axes = self.file.axes
        cells = [
            dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())
        ]
        for rule in self.file.exclude:
            if not any(_matches(rule, cell) for cell in cells):
                raise InputError(f"exclude: {cell_label(rule)} matches no cell of the grid.")
        return (c for c in cells if not any(_matches(rule, c) for rule in self.file.exclude))

    def _search_corners(self) -> Iterator[dict[str, Any]]:
        """Each choice, and each end of each range, once."""
        ends: dict[str, list[Any]] = {
            k: [v.low, v.high] if isinstance(v, Range) else v for k, v in self.file.search.items()
        }
        for key, space in self.file.search.items():
            if isinstance(space, Range) and not space.integer:  # shows a key that takes only counts
                ends[key].append(space.low + (space.high - space.low) / math.pi)
        first = {key: values[0] for key, values in ends.items()}
        for key, values in ends.items():
            for value in values:
                yield first | {key: value}


def _with_dotted_keys(file: Mapping[str, Any]) -> dict[str, Any]:
    tree = {key: value for key, value in file.items() if value is not None}
    if isinstance(tree.get("grid"), dict):
        tree["grid"] = flatten(tree["grid"])
    if isinstance(tree.get("search"), dict):
        tree["search"] = flatten(tree["search"], leaf_keys=Range.model_fields)
    if isinstance(tree.get("exclude"), list):
        tree["exclude"] = [flatten(e) if isinstance(e, dict) else e for e in tree["exclude"]]
    return tree


def _as_stored(tree: Any, key: str, typed: Any) -> Any:
    if key == "env.id" and resolve_game(str(typed)).ram:
        return f"{tree['env']['id']}-ram"  # or it would be taken for the screen's cell
    try:
        return lookup(tree, key)
    except LookupError:  # a key that appends, or one under per_game
        return typed


def _matches(rule: Mapping[str, Any], cell: Mapping[str, Any]) -> bool:
    def plain(key: str, value: Any) -> Any:
        return resolve_game(str(value))._replace(stickiness=None) if key == "env.id" else value

    return all(plain(key, value) == plain(key, cell[key]) for key, value in rule.items())
