"""The keys of a sweep file, and their checks."""

import math
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from dqn_pl.config.values import Plain, PositiveCount, Real, Section, Seed, Text, refuse, typed_list
from dqn_pl.runs.study import BASE, SETTING

MAX_TRIALS = 10_000
SET_BY_THE_SWEEP = {"seed", "run_dir", "variant"}


class Range(Section):
    low: Real
    high: Real
    log: bool = False
    integer: bool = False


Choices = Annotated[list[Plain], BeforeValidator(typed_list)]
SearchKeys = dict[str, Range | Choices]


class Base(Section):
    base: Text | list[Text]


class Setting(Section):
    """Any config keys, and what is searched for this setting alone."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Plain] = Field(init=False)
    search: SearchKeys = {}

    @property
    def fixed(self) -> dict[str, Any]:
        return dict(self.__pydantic_extra__)


class SweepFile(Section):
    base: Text | list[Text] | None = None
    overrides: dict[str, Plain] = {}
    seeds: list[Seed] = Field(default=[0], min_length=1)
    grid: dict[str, Choices] = {}
    settings: dict[Text, Setting] = {}
    exclude: list[dict[str, Plain]] = []
    best_over: list[Text] = []
    search: SearchKeys = {}
    trials: PositiveCount = Field(default=20, le=MAX_TRIALS)
    prune: bool = True
    fresh_seeds: PositiveCount = Field(default=3, le=100)

    @property
    def axes(self) -> dict[str, list[Any]]:
        return ({SETTING: list(self.settings)} if self.settings else {}) | self.grid

    @property
    def searched(self) -> list[tuple[str, Range | list[Any]]]:
        """Every key that any cell searches, with its values. It is empty in an ablation."""
        searches = [self.search, *(setting.search for setting in self.settings.values())]
        return [item for search in searches for item in search.items()]

    @property
    def runs_a_cell(self) -> int:
        """At most, since a search can prune candidates or run out of them."""
        if self.searched:
            return self.trials * len(self.seeds) + self.fresh_seeds
        return len(self.seeds)

    @model_validator(mode="after")
    def _check_cells(self) -> Self:
        refuse(len(set(self.seeds)) < len(self.seeds), "seeds holds a seed twice")
        fixed = [key for setting in self.settings.values() for key in setting.fixed]
        given = {*self.axes, *dict(self.searched), *self.overrides, *fixed}
        if reserved := given & SET_BY_THE_SWEEP:
            raise ValueError(f"The sweep sets {min(reserved)} itself; use seeds and --sweep_dir")
        for key, values in (*self.axes.items(), *self.searched):
            refuse(values == [], f"{key} has no values")
        for key in (*self.best_over, *(key for cell in self.exclude for key in cell)):
            refuse(
                key not in self.axes, f"{key}, in best_over or exclude, is not a key of the grid"
            )
        refuse("env.id" in self.best_over, "best_over cannot choose between games")
        cells = math.prod(map(len, self.axes.values()))
        candidates = self.trials if self.searched else 1
        refuse(
            cells * candidates * len(self.seeds) > MAX_TRIALS,
            f"The sweep has more than {MAX_TRIALS:,} trials",
        )
        return self

    @model_validator(mode="after")
    def _check_search(self) -> Self:
        stray = self.model_fields_set & {"trials", "prune", "fresh_seeds"}
        if stray and not self.searched:
            raise ValueError(f"{min(stray)} belongs to a tuning study, which has search")
        refuse(
            self.searched and self.best_over,
            "best_over cannot be used with search. Move its keys from grid to search",
        )
        for key, values in self.searched:
            refuse(key in self.axes, f"{key} is both in the grid and in search")
            if isinstance(values, Range):
                refuse(
                    values.low >= values.high or (values.log and values.low <= 0),
                    f"search.{key}: low must be below high, and above 0 with log",
                )
                refuse(
                    values.integer and (values.low % 1 or values.high % 1),
                    f"search.{key}: with integer, low and high must be whole numbers",
                )
        return self

    @model_validator(mode="after")
    def _check_bases(self) -> Self:
        settings = [setting.model_dump() for setting in self.settings.values()]
        distinct = {repr(sorted(setting.items())) for setting in settings}
        unlabelled = {repr(sorted((setting | {"recipe": None}).items())) for setting in settings}
        refuse(
            "recipe" in (*self.axes, *dict(self.searched)) or len(unlabelled) < len(distinct),
            "recipe is only a label. To compare recipes, vary base",
        )
        refuse(
            BASE in (*dict(self.searched), *self.best_over),
            "search and best_over cannot choose a base; compare bases in a grid",
        )
        has_own = [BASE in setting for setting in settings]
        refuse(
            BASE in self.grid and any(has_own), "base is given both in the grid and in a setting"
        )
        refuse(
            self.base is not None and (BASE in self.grid or (has_own and all(has_own))),
            "Every cell has a base of its own, so leave out the sweep's",
        )
        return self
