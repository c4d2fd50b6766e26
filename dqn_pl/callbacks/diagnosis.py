"""Says why a run does not learn. Each finding has a function, whose docstring is its rule.

docs/not-learning.md shows a run with each.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dqn_pl.agent.estimates import mean_interval
from dqn_pl.agent.evaluate import play_episodes
from dqn_pl.agent.rules import own_protocol
from dqn_pl.algorithm.module import DQNModule
from dqn_pl.callbacks.base import StepCallback, never
from dqn_pl.callbacks.metrics import MEASURE_EVERY_UPDATES, TrainingMetrics
from dqn_pl.config import Config
from dqn_pl.replay import Episode, Replay
from dqn_pl.runs.findings import Finding
from dqn_pl.support import seeds, terminal
from dqn_pl.support.terminal import number

_FEWEST_UPDATES = 0.1  # as a share of those that the config calls for
_VALUE_MARGIN = 1.5  # healthy runs overestimate a little too
_DEAD_SHARE = 0.95
_CLIPPED_SHARE = 0.05
_FORGOTTEN_SHARE = 0.75  # on its way up, a healthy run often falls back by half
_FEWEST_TARGETS = 200  # to take a share of


class Diagnosis(StepCallback):
    """Checks the run whenever TrainingMetrics has measured it, and once more at its end."""

    def __init__(self) -> None:
        self._findings: dict[str, Finding] = {}
        self._checked_at = 0  # in updates
        self._longest_episode = 0

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._metrics = next(c for c in trainer.callbacks if isinstance(c, TrainingMetrics))
        self._experience = trainer.datamodule.experience

    def on_agent_step(self, module: DQNModule, episodes: list[Episode]) -> None:
        for episode in episodes:
            self._longest_episode = max(self._longest_episode, episode.steps)
        updates = module.clock.updates
        if updates // MEASURE_EVERY_UPDATES > self._checked_at // MEASURE_EVERY_UPDATES:
            self._check(module)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._check(pl_module)
        self._revise(pl_module, "no_updates", self._no_updates(pl_module))

    def conclude(
        self, module: DQNModule, summary: dict[str, Any], interrupted: Callable[[], bool] = never
    ) -> list[Finding]:
        """All the run's findings, in order, once its summary has the final scores."""
        self._check(module)  # a run that diverged never came to on_train_end
        self._keep(module, "forgot", _forgot(module.config, summary, interrupted))
        return sorted(self._findings.values(), key=lambda f: (f["agent_steps"], f["kind"]))

    def _check(self, module: DQNModule) -> None:
        self._checked_at = module.clock.updates
        self._metrics.measure(module)
        recent = self._metrics.since_last_check
        _, targets = recent.totals.get("train/clipped_target_share", (0.0, 0))
        means = recent.take()
        self._keep(module, "values_diverge", self._values_diverge(module.config, means))
        self._keep(module, "dead_units", self._dead_units(module.config))
        self._revise(module, "no_reward", self._no_reward(module))
        if targets >= _FEWEST_TARGETS:
            self._keep(module, "support_too_narrow", _support_too_narrow(module, means))

    def _keep(self, module: DQNModule, kind: str, message: str | None) -> None:
        """For an event, which stands as it was first found."""
        if kind not in self._findings:
            self._revise(module, kind, message)

    def _revise(self, module: DQNModule, kind: str, message: str | None) -> None:
        """For a fact about the whole run so far, which may cease to be true."""
        if message is None:
            self._findings.pop(kind, None)
            return
        steps = module.clock.steps
        if kind not in self._findings:
            terminal.say(f"Finding at step {steps:,}: {message}")
        self._findings[kind] = Finding(kind=kind, agent_steps=steps, message=message)

    def _no_updates(self, module: DQNModule) -> str | None:
        """The run made no update, or under a tenth of those that its config calls for."""
        steps, updates, replay = module.clock.steps, module.clock.updates, module.config.replay
        called_for = int((steps - replay.warmup_steps) / replay.update_every_steps)
        if updates and updates >= _FEWEST_UPDATES * called_for:
            return None
        if updates:
            fact = f"The run made {terminal.plural(updates, 'update')} of the {called_for:,} due."
        else:
            fact = f"The run made no update in its {steps:,} steps, so its agent is untrained."
        if steps <= replay.warmup_steps:
            return (
                f"{fact} Learning starts after {replay.warmup_steps:,} steps of warm-up. Raise"
                " total_steps, or lower replay.warmup_steps."
            )
        if not type(self._experience).updates_due.__module__.startswith("dqn_pl."):
            return (
                f"{fact} Your Experience decides when to learn. Check that its updates_due is a"
                " running total, and that replay.update_every_steps says what you mean."
            )
        key = "rollout_steps" if replay.rollout_steps else "batch_size"
        return (
            f"{fact} Learning waits for a whole batch. Raise total_steps, or lower replay.{key} or"
            " replay.update_every_steps."
        )

    def _values_diverge(self, config: Config, means: dict[str, float]) -> str | None:
        """The mean Q is half as large again as the largest reward, paid at every step, is worth."""
        q, cure = means.get("train/q_mean", 0.0), _cure_for_divergence(config)
        if not math.isfinite(q + means.get("train/weight_norm", 0.0)):
            return f"The values diverged until they were no longer finite. {cure}"
        gamma = config.model.gamma
        horizon = 1 / (1 - gamma) if gamma < 1 else self._longest_episode
        if not horizon:
            return None
        # Conservative Q-learning lifts the data's actions as a reward of its weight would.
        most = (self._largest_reward(config, q > 0) + config.model.cql_weight) * horizon
        # An untrained network's values are no divergence, however small the rewards are.
        if abs(q) <= _VALUE_MARGIN * max(most, self._metrics.first_q or 0.0, 1.0):
            return None
        return (
            f"The values diverged: Q reached {number(q)}, where the largest reward seen could never"
            f" add up to more than {number(most)} in size. {cure}"
        )

    def _largest_reward(self, config: Config, upwards: bool) -> float:
        """The size of one step's. An objective's own bonus counts in the direction that it has."""
        stored = self._experience.largest_reward if isinstance(self._experience, Replay) else 0.0
        if config.replay.rollout_steps and isinstance(self._experience, Replay):
            return stored  # the loss is given whole returns
        lowest, highest = self._metrics.reward_range
        steps_summed = sum(config.model.gamma**step for step in range(config.replay.n_step))
        return max(stored, (highest if upwards else -lowest) / steps_summed)

    def _dead_units(self, config: Config) -> str | None:
        """At least 95% of the last hidden layer is zero in every state of a minibatch."""
        share = self._metrics.dormant_share
        if share < _DEAD_SHARE:
            return None
        cure = f"Lower optimizer.lr from {config.optimizer.lr:g}"
        if not config.model.layer_norm and isinstance(config.model.network, str):
            cure += ", or set model.layer_norm to true"
        return (
            f"{share:.0%} of the units in the last hidden layer are dead: they fire in no state of"
            f" a minibatch. The likeliest cause is too high a learning rate. {cure}."
        )

    def _no_reward(self, module: DQNModule) -> str | None:
        """Half of the budget is spent, and every reward so far was zero."""
        clock, config = module.clock, module.config
        if isinstance(self._experience, Replay):
            rewarded = self._experience.largest_reward > 0
        else:  # a user's own Experience shows its rewards only in its batches
            rewarded = self._metrics.first_q is None or any(self._metrics.reward_range)
        if rewarded or not clock.updates or clock.steps < config.total_steps / 2:
            return None
        if config.replay.offline:
            return "Every reward in the data is zero, so no action is better. Check replay.dataset."
        key = {"linear": "anneal_steps", "exponential": "decay_per_step", "piecewise": "points"}
        return (
            f"Every reward in {clock.steps:,} steps was zero, so there was nothing to learn from."
            " Most likely exploration has not reached one. Explore for longer with"
            f" epsilon.{key[config.epsilon.schedule]}, or reward progress with env.wrappers."
        )

    def state_dict(self) -> dict[str, Any]:
        return {
            "findings": dict(self._findings),
            "checked_at": self._checked_at,
            "longest_episode": self._longest_episode,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._findings = dict(state_dict["findings"])
        self._checked_at = state_dict["checked_at"]
        self._longest_episode = state_dict["longest_episode"]


def _cure_for_divergence(config: Config) -> str:
    model = config.model
    if model.gamma == 1:
        return "With no discount, nothing bounds them, not even a time limit. Lower model.gamma."
    if not model.target_network and not config.replay.rollout_steps:
        return (
            "With no target network, each update moves its own target. Set model.target_network"
            " to true."
        )
    if config.replay.offline and not model.cql_weight:
        return "Fixed data never corrects the values of actions it lacks. Set model.cql_weight."
    cure = f"Most likely the updates are too large. Lower optimizer.lr from {config.optimizer.lr:g}"
    if not model.target_network:
        return f"{cure}."
    if model.target_tau:
        return f"{cure}, or lower model.target_tau."
    return f"{cure}, or raise model.target_sync_steps."


def _support_too_narrow(module: DQNModule, means: dict[str, float]) -> str | None:
    """At least 5% of the recent targets lie outside the head's atoms."""
    share = means["train/clipped_target_share"]
    if share < _CLIPPED_SHARE:
        return None
    lowest, highest = module.online.head.get_buffer("support")[[0, -1]].tolist()
    cure = "Widen model.value_min and model.value_max"
    if not module.config.env.clip_rewards and module.config.value_range:
        cure += ", or set both to null, which fits any scale"
    return (
        f"{share:.0%} of the targets fall outside the support, {lowest:g} to {highest:g}. They are"
        f" clipped, so returns beyond it all look alike. {cure}."
    )


def _forgot(config: Config, summary: dict[str, Any], interrupted: Callable[[], bool]) -> str | None:
    """The last agent has clearly lost three quarters of the best one's lead over random play."""
    best, last = np.array(summary["best_scores"]), np.array(summary["final_scores"])
    if not len(best):
        return None
    drop = mean_interval((best - last).tolist())  # the two played the same games
    if drop.value <= 0 or not drop.excludes_zero:
        return None
    protocol, seed = own_protocol(config, len(best)), seeds.derive(config.seed, "random play")
    at_random = np.array(play_episodes(None, config, protocol, seed, interrupted).scores)
    lead = best.mean() - at_random.mean()
    had_learned = lead > max(best.std(), at_random.std())
    if not had_learned or drop.value < _FORGOTTEN_SHARE * lead:
        return None
    return (
        f"The agent forgot: the last scores {number(last.mean())}, where that of step"
        f" {summary['best_agent_steps']:,} scores {number(best.mean())} and random play"
        f" {number(at_random.mean())}. {_cure_for_forgetting(config)} The best agent is kept in"
        " checkpoints/best.ckpt."
    )


def _cure_for_forgetting(config: Config) -> str:
    replay = config.replay
    if not replay.enabled and not replay.rollout_steps:
        return "With no replay, it learns from its newest steps alone. Set replay.enabled to true."
    if replay.enabled and not replay.offline and replay.capacity < config.total_steps / 10:
        return "Most likely replay no longer holds its early mistakes. Raise replay.capacity."
    if replay.n_step > 1:
        return (
            "Most likely late updates were too large, or its n-step returns hold the random moves"
            " of earlier play. Lower optimizer.lr or replay.n_step."
        )
    return (
        "Most likely late updates were too large. Lower optimizer.lr, or let it fall with"
        " optimizer.lr_anneal_steps."
    )
