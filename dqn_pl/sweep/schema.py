"""The keys of a sweep file, and their checks."""

import math
from typing import Any, Self

from pydantic import Field, model_validator

from dqn_pl.config.values import Plain, PositiveCount, Real, Section, Seed, Text
from dqn_pl.runs.study import BASE, SETTING

MAX_TRIALS = 10_000
SET_BY_THE_SWEEP = {"seed", "run_dir", "variant"}


class Range(Section):
    low: Real
    high: Real
    log: bool = False
    integer: bool = False


class Base(Section):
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
        return list(self.axes)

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
        if reserved := given & SET_BY_THE_SWEEP:
            raise ValueError(f"The sweep sets {min(reserved)} itself; use seeds and --sweep_dir")
        for key, values in (self.axes | self.search).items():
            if isinstance(values, Range):
                if values.low >= values.high or (values.log and values.low <= 0):
                    raise ValueError(f"search.{key}: low must be below high, and above 0 with log")
            elif not values:
                raise ValueError(f"{key} has no values")
        for key in (*self.best_over, *(key for cell in self.exclude for key in cell)):
            if key not in self.axes:
                raise ValueError(f"{key}, in best_over or exclude, is not a key of the grid")
        if "env.id" in self.best_over:
            raise ValueError("best_over cannot choose between games")
        cells = self.trials if self.search else math.prod(map(len, self.axes.values()))
        if cells * len(self.seeds) > MAX_TRIALS:
            raise ValueError(f"The sweep has more than {MAX_TRIALS:,} trials")
        return self

    @model_validator(mode="after")
    def _recipes_are_loaded(self) -> Self:
        settings = self.settings.values()
        labelled, unlabelled = (
            {repr(sorted((setting | label).items())) for setting in settings}
            for label in ({}, {"recipe": None})
        )
        if "recipe" in self.varied or len(unlabelled) < len(labelled):
            raise ValueError("recipe is only a label. To compare recipes, vary base")
        if BASE in (*self.search, *self.best_over):
            raise ValueError("search and best_over cannot choose a base; compare bases in a grid")
        own = [BASE in setting for setting in settings]
        if BASE in self.grid and any(own):
            raise ValueError("base is given both in the grid and in a setting")
        if self.base is not None and (BASE in self.grid or (own and all(own))):
            raise ValueError("Every cell has a base of its own, so leave out the sweep's")
        return self
