"""The candidates that one cell's search can try."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import optuna
from optuna import distributions
from optuna.trial import FrozenTrial

from dqn_pl.config import Config
from dqn_pl.config.needs import unused_keys
from dqn_pl.support.errors import InputError
from dqn_pl.sweep import journal
from dqn_pl.sweep.schema import Range, SearchKeys

Values = dict[str, Any]
_SPREAD_CANDIDATES = 5  # before TPE begins to model the scores
_MOST_COMBINATIONS = 500  # tried for a value, to find one in which it takes effect
_DRAWS = 20  # from the ranges of fractions, since some may not go with the other keys


def _distribution(space: Range | list[Any]) -> distributions.BaseDistribution:
    if isinstance(space, list):
        return distributions.CategoricalDistribution([journal.choice(value) for value in space])
    if space.integer:
        return distributions.IntDistribution(int(space.low), int(space.high), log=space.log)
    return distributions.FloatDistribution(space.low, space.high, log=space.log)


def extremes(space: Range | list[Any]) -> list[Any]:
    """The values that are checked before a search begins."""
    if isinstance(space, list):
        return space
    if space.integer:
        return [int(space.low), int(space.high)]
    # A fraction between the ends shows up a key that takes only whole numbers.
    return [space.low, space.high, space.low + (space.high - space.low) / math.pi]


def combinations(options: dict[str, list[Any]]) -> Iterator[Values]:
    for values in itertools.product(*options.values()):
        yield dict(zip(options, values, strict=True))


class Space:
    """`merge` gives the cell's config under some values, even if it makes no use of them."""

    def __init__(self, keys: SearchKeys, merge: Callable[[Values], Config]) -> None:
        self.keys, self._merge = keys, merge
        self.distributions = {key: _distribution(space) for key, space in keys.items()}

    def _in_use(self, values: Values) -> Values:
        """Without the keys that the switches turn off. Values that do not go together raise."""
        unused = unused_keys(self._merge(values))
        return {key: v for key, v in values.items() if ".".join(key.split(".")[:2]) not in unused}

    def _candidates(self, proposals: Iterable[Values]) -> Iterator[Values]:
        for values in proposals:
            with suppress(InputError):  # each value may be allowed, but not with the others
                yield self._in_use(values)

    def corners(self) -> list[Values]:
        """Candidates that together use each choice and each end of a range, where any can."""
        # The choices come last and so change first, since the switches are among them.
        order = sorted(self.keys, key=lambda key: isinstance(self.keys[key], list))
        options, corners = {key: extremes(self.keys[key]) for key in order}, []
        for key, values in options.items():
            for value in values:
                tried = itertools.islice(combinations(options | {key: [value]}), _MOST_COMBINATIONS)
                corner = next((each for each in self._candidates(tried) if key in each), None)
                if corner and corner not in corners:
                    corners.append(corner)
        return corners or [self._in_use(next(combinations(options)))]

    def values_of(self, trial: FrozenTrial | optuna.Trial) -> Values:
        """As the file has them: Optuna stores a list or a mapping as text."""
        values = dict(trial.params)
        for key, stored in trial.params.items():
            if isinstance(choices := self.keys[key], list):
                values[key] = choices[int(self.distributions[key].to_internal_repr(stored))]
        return values

    def params_of(self, values: Values) -> Values:
        """As Optuna stores them."""
        params = dict(values)
        for key, value in values.items():
            if isinstance(choices := self.keys[key], list):
                params[key] = self.distributions[key].to_external_repr(choices.index(value))
        return params

    def draw(self, earlier: list[FrozenTrial]) -> Values | None:
        """A candidate that can run and is none of these, or None if the space is used up."""
        seen = [self.values_of(trial) for trial in earlier]
        unseen = (values for values in self._proposals(earlier) if values not in seen)
        return next((values for values in self._candidates(unseen) if values not in seen), None)

    def _sampling_study(self, earlier: list[FrozenTrial]) -> optuna.Study:
        """One in memory, whose next trial follows from the earlier candidates alone."""
        if len(earlier) >= _SPREAD_CANDIDATES:
            tpe = optuna.samplers.TPESampler(seed=len(earlier), n_startup_trials=1)
            study = optuna.create_study(sampler=tpe, direction="maximize")
            study.add_trials(earlier)
            return study
        # A few random draws can all fall together, and Sobol's sequence covers a range evenly.
        study = optuna.create_study(sampler=optuna.samplers.QMCSampler(scramble=True, seed=0))
        for _ in range(len(earlier) + 1):  # the first only shows the sampler the space
            study.tell(study.ask(self.distributions), 0)
        return study

    def _proposals(self, earlier: list[FrozenTrial]) -> Iterator[Values]:
        """Optuna's, which may be a repeat, and after it every combination of the choices."""
        study = self._sampling_study(earlier)
        rng, choices = random.Random(len(earlier)), {}
        for key, space in self.keys.items():
            if isinstance(space, list):
                choices[key] = rng.sample(space, len(space))
            elif space.integer:  # of a wide range, more numbers than can have been tried
                numbers = range(int(space.low), int(space.high) + 1)
                choices[key] = rng.sample(numbers, min(len(numbers), len(earlier) + _DRAWS))
        for _ in range(1 if len(choices) == len(self.keys) else _DRAWS):
            yield (proposal := self.values_of(study.ask(self.distributions)))
            yield from (proposal | values for values in combinations(choices))
