"""The configs that a sweep file and its flags stand for."""

import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dqn_pl.config import Config
from dqn_pl.config.files import dump_yaml, find, read_yaml
from dqn_pl.config.games import resolve_game
from dqn_pl.config.keys import flatten, lookup, validate
from dqn_pl.config.layers import read_layer
from dqn_pl.runs.loading import load_config
from dqn_pl.runs.migrations.configs import keys_that_were_implied
from dqn_pl.runs.study import BASE, SETTING, cell_label
from dqn_pl.support.errors import InputError
from dqn_pl.sweep.schema import SET_BY_THE_SWEEP, Base, Range, Setting, SweepFile
from dqn_pl.sweep.space import Space, combinations, extremes

Cell = tuple[dict[str, Any], Config]  # the keys that set it apart, and its whole config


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
        self._check_settings()
        self._folder = path.parent
        self._defaults: dict[str, Any] = {}

    def keep_rules_of(self, anchor_config: Mapping[str, Any]) -> None:
        """A study that an earlier release began goes on under that release's defaults."""
        self._defaults = keys_that_were_implied(anchor_config)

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
        varied = [{key: None} for key in (*self.file.axes, *dict(self.file.searched))]
        varied += [setting.fixed for setting in self.file.settings.values()]
        paths = {each.path for keys in varied for each in read_layer(keys) if not each.appends}
        for given in (each for flag in self._flags for each in read_layer(flag)):
            if given.key in SET_BY_THE_SWEEP:
                raise InputError(f"The sweep sets {given.key} itself; use --seeds and --sweep_dir.")
            if any(given.path[: len(path)] == path for path in paths):
                raise InputError(f"--{given.key} cannot be given: the sweep varies it.")

    def _check_settings(self) -> None:
        """A setting's key that the search would overwrite is refused."""
        for name, setting in self.file.settings.items():
            fixed = {each.key for each in read_layer(setting.fixed) if not each.appends}
            if both := fixed & {*self.file.search, *setting.search}:
                raise InputError(f"The setting {name} cannot give {min(both)}: it is searched.")

    def _setting(self, params: Mapping[str, Any]) -> Setting:
        return self.file.settings.get(params.get(SETTING, ""), Setting())

    def config(self, params: Mapping[str, Any], check_unused: bool = True) -> Config:
        """The config of one cell or candidate, before its seed and labels."""
        setting = self._setting(params).fixed
        keys = {key: value for key, value in params.items() if key != SETTING}
        try:
            bases = self._find_bases(keys.pop(BASE, setting.pop(BASE, self.file.base)))
            layers = self.file.overrides, *self._flags, setting, keys
            return load_config(self._defaults, *bases, *layers, check_unused=check_unused)
        except InputError as error:
            where = f"With {cell_label(params)}: " if params else ""
            raise InputError(f"{where}{error}") from error

    def space(self, params: Mapping[str, Any]) -> Space:
        """What this cell searches. Its setting may add keys, or give a key other values."""
        keys = self.file.search | self._setting(params).search
        return Space(keys, lambda values: self.config({**params, **values}, check_unused=False))

    def own_search(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """The part of that which its setting gives, as flat keys."""
        return flatten(self._setting(params).model_dump(mode="json")["search"], "search.")

    def _find_bases(self, base: Any) -> list[Path]:
        base = validate(Base, {} if base is None else {BASE: base}).base
        names = [base] if isinstance(base, str) else base
        return [find(name, "configs", beside=self._folder) for name in names]

    @functools.cached_property
    def corners(self) -> list[Cell]:
        """Every cell. In a search, a cell comes once with each choice and each end of a range."""
        corners = [corner for _, own in self.corners_by_cell for corner in own]
        if self.file.searched and not all(config.eval.final_games for _, config in corners):
            raise InputError("A tuning study needs scores: eval.final_games cannot be 0.")
        for key, space in self.file.searched:
            for value in extremes(space):
                if not any(key in params and params[key] == value for params, _ in corners):
                    params = next(p for p, _ in corners if key in self.space(p).keys)
                    self.config(params | {key: value})  # which mostly gives the reason
                    raise InputError(f"{key} is searched, but the other keys turn it off.")
        return corners

    @property
    def cells(self) -> list[Cell]:
        """Every cell once. In a search, the config is one candidate's."""
        return [(params, corners[0][1]) for params, corners in self.corners_by_cell]

    @functools.cached_property
    def corners_by_cell(self) -> list[tuple[dict[str, Any], list[Cell]]]:
        cells: dict[str, tuple[dict[str, Any], list[Cell]]] = {}
        refused = []
        for typed in self._combinations():
            try:
                corners = self.space(typed).corners() if self.file.searched else [{}]
                configs = [self.config(typed | values) for values in corners]
            except InputError as error:
                refused.append((typed, error))
                continue
            params = {key: _as_stored(configs[0], key, value) for key, value in typed.items()}
            if (label := cell_label(params)) in cells:
                raise InputError(f"The grid holds {label} twice.")
            cells[label] = params, [(params | v, c) for v, c in zip(corners, configs, strict=True)]
        for typed, reason in refused:
            hint = f" To leave this cell out, add exclude: {dump_yaml([typed], inline=True)}"
            raise InputError(f"{reason}{hint}") if cells else reason
        return list(cells.values())

    def _combinations(self) -> list[dict[str, Any]]:
        cells = list(combinations(self.file.axes))
        for rule in self.file.exclude:
            if not any(_matches(rule, cell) for cell in cells):
                raise InputError(f"exclude: {cell_label(rule)} matches no cell of the grid.")
        cells = [c for c in cells if not any(_matches(rule, c) for rule in self.file.exclude)]
        if not cells:
            raise InputError("exclude leaves nothing to run.")
        return cells


def _with_dotted_keys(file: Mapping[str, Any]) -> dict[str, Any]:
    tree = {key: value for key, value in file.items() if value is not None}
    if isinstance(tree.get("grid"), dict):
        tree["grid"] = flatten(tree["grid"])
    if isinstance(tree.get("settings"), dict):
        tree["settings"] = {name: _with_flat_search(s) for name, s in tree["settings"].items()}
    if isinstance(tree.get("exclude"), list):
        tree["exclude"] = [flatten(e) if isinstance(e, dict) else e for e in tree["exclude"]]
    return dict(_with_flat_search(tree))


def _with_flat_search(keys: Any) -> Any:
    """For the whole file or a setting. What is no mapping is left for the schema to refuse."""
    if not isinstance(keys, dict) or not isinstance(search := keys.get("search", {}), dict):
        return keys
    return keys | {"search": flatten(search, leaf_keys=Range.model_fields)}


def _as_stored(config: Config, key: str, typed: Any) -> Any:
    """A grid's value as the config has it: 1e6 as 1000000, and Pong as pong."""
    if key == "env.id" and resolve_game(str(typed)).ram:
        return f"{config.env.id}-ram"  # or it would be taken for the screen's cell
    try:
        return lookup(config.model_dump(mode="json"), key)
    except LookupError:  # a setting, a base, a key that appends, or one under per_game
        return typed


def _matches(rule: Mapping[str, Any], cell: Mapping[str, Any]) -> bool:
    def plain(key: str, value: Any) -> Any:
        return resolve_game(str(value))._replace(stickiness=None) if key == "env.id" else value

    return all(plain(key, value) == plain(key, cell[key]) for key, value in rule.items())
