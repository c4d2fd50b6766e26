"""A sweep file, and the configs that it stands for."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from dqn_pl.config import Config, load_config
from dqn_pl.config.files import find, read_yaml
from dqn_pl.config.games import resolve_game
from dqn_pl.config.keys import flatten, lookup, validate
from dqn_pl.config.layers import read_layer
from dqn_pl.config.redaction import redact
from dqn_pl.config.values import Plain, PositiveCount, Real, Section, Seed, Text
from dqn_pl.runs.study import BASE, SETTING, cell_label
from dqn_pl.support.errors import InputError

MAX_TRIALS = 10_000
_SET_BY_THE_SWEEP = {"seed", "run_dir", "variant"}


class Range(Section):
    low: Real
    high: Real
    log: bool = False
    integer: bool = False


class _Base(Section):
    base: Text | list[Text]


class SweepFile(Section):
    base: Text | list[Text] | None = None
    overrides: dict[str, Plain] = {}
    seeds: list[Seed] = Field(default=[0], min_length=1)
    grid: dict[str, list[Plain]] = {}
    settings: dict[Text, dict[str, Plain]] = {}
    exclude: list[dict[str, Plain]] = []
    best_over: list[Text] = []
    search: dict[str, Range | list[Plain]] = {}
    trials: PositiveCount = Field(default=20, le=MAX_TRIALS)
    prune: bool = True
    fresh_seeds: PositiveCount = Field(default=3, le=100)

    @property
    def axes(self) -> dict[str, list[Any]]:
        return ({SETTING: list(self.settings)} if self.settings else {}) | self.grid

    @property
    def varied(self) -> list[str]:
        return list(self.search or self.axes)

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.search and (self.axes or self.exclude or self.best_over):
            raise ValueError(
                "search makes a tuning study, which takes no grid, settings or exclude"
            )
        if not self.search and (
            stray := self.model_fields_set & {"trials", "prune", "fresh_seeds"}
        ):
            raise ValueError(f"{min(stray)} belongs to a tuning study, which has search")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds holds a seed twice")
        given = {*self.varied, *self.overrides, *(key for s in self.settings.values() for key in s)}
        if reserved := given & _SET_BY_THE_SWEEP:
            raise ValueError(f"The sweep sets {min(reserved)} itself; use seeds and --sweep_dir")
        if "recipe" in self.varied or any(s.keys() == {"recipe"} for s in self.settings.values()):
            raise ValueError("recipe is only a label. To compare recipes, vary base")
        every_setting = self.settings and all(BASE in s for s in self.settings.values())
        if self.base is not None and (BASE in self.varied or every_setting):
            raise ValueError("Every cell has a base of its own, so leave out the sweep's")
        for key, values in (self.axes | self.search).items():
            if isinstance(values, Range):
                if values.low >= values.high or (values.log and values.low <= 0):
                    raise ValueError(f"search.{key}: low must be below high, and above 0 with log")
            elif not values:
                raise ValueError(f"{key} has no values")
            elif len(set(map(repr, redact(values, key)))) < len(set(map(repr, values))):
                raise ValueError(f"{key} has values that differ only in what looks like a secret")
        for key in (*self.best_over, *(key for cell in self.exclude for key in cell)):
            if key not in self.axes:
                raise ValueError(f"{key}, in best_over or exclude, is not a key of the grid")
        if "env.id" in self.best_over:
            raise ValueError("best_over cannot choose between games")
        cells = self.trials if self.search else math.prod(map(len, self.axes.values()))
        if cells * len(self.seeds) > MAX_TRIALS:
            raise ValueError(f"The sweep has more than {MAX_TRIALS:,} trials")
        return self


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
            return tree | {"grid": tree["grid"] | {key: [value]}}
        elif key in SweepFile.model_fields:
            return _with_dotted_keys(tree | {key: value})
        elif head in ("grid", "search") and isinstance(tree.get(head, {}), dict):
            return _with_dotted_keys(tree | {head: tree.get(head, {}) | {rest: value}})
        else:
            self._flags.append(flag)
        return tree

    def _check_flags(self) -> None:
        """A flag that the cells would overwrite is refused."""
        varied = [*({key: None} for key in self.file.varied), *self.file.settings.values()]
        paths = {each.path for keys in varied for each in read_layer(keys) if not each.appends}
        for given in (each for flag in self._flags for each in read_layer(flag)):
            if given.key in _SET_BY_THE_SWEEP:
                raise InputError(f"The sweep sets {given.key} itself; use --seeds and --sweep_dir.")
            if any(given.path[: len(path)] == path for path in paths):
                raise InputError(f"--{given.key} cannot be given: the sweep varies it.")

    def config(self, params: Mapping[str, Any]) -> Config:
        """The config of one cell or candidate, before its seed and labels."""
        setting = dict(self.file.settings.get(params.get(SETTING, ""), {}))
        keys = {key: value for key, value in params.items() if key != SETTING}
        bases = self._find_bases(keys.pop(BASE, setting.pop(BASE, self.file.base)))
        try:
            return load_config(
                self._defaults, *bases, self.file.overrides, *self._flags, setting, keys
            )
        except InputError as error:
            where = f"With {cell_label(params)}: " if params else ""
            raise InputError(f"{where}{error}") from error

    def _find_bases(self, base: Any) -> list[Path]:
        base = validate(_Base, {} if base is None else {BASE: base}).base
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
