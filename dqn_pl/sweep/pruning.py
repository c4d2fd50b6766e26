"""Optuna's median rule, for a candidate whose seeds run one after another."""

import statistics

import optuna
from optuna.trial import FrozenTrial, TrialState

_FEWEST_RIVALS = 3


class MedianOverSeeds(optuna.pruners.BasePruner):
    """Seed i reports its evaluations at steps i * stride + 1 to (i + 1) * stride.

    Optuna's MedianPruner takes a trial's best value so far, so one lucky seed would shield all
    that follow. Here each seed counts once, as it does in the candidate's score.
    """

    def __init__(self, stride: int) -> None:
        self._stride = stride

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        if (step := trial.last_step) is None:
            return False
        complete = study.get_trials(deepcopy=False, states=(TrialState.COMPLETE,))
        rivals = [self._by_seed(rival, step) for rival in complete]
        if len(scores := [[s[-1] for s in rival] for rival in rivals if rival]) < _FEWEST_RIVALS:
            return False
        # As in Optuna's rule, the seed in progress is given the benefit of its best evaluation.
        *finished, running = self._by_seed(trial, step)
        own = statistics.fmean([*(seed[-1] for seed in finished), max(running)])
        return own < statistics.median(map(statistics.fmean, scores))

    def _by_seed(self, trial: FrozenTrial, until: int) -> list[list[float]]:
        seeds: dict[int, list[float]] = {}
        for step, score in sorted(trial.intermediate_values.items()):
            if step <= until:
                seeds.setdefault((step - 1) // self._stride, []).append(score)
        return list(seeds.values())
