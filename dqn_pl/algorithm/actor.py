"""The one place where episodes are played: for training, scores, videos and datasets."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from dqn_pl.algorithm.policy import Decision, Policy, State, decide, first_state
from dqn_pl.envs import Env, Step, masks
from dqn_pl.replay import AgentStep, Episode
from dqn_pl.support import seeds

log = logging.getLogger(__name__)


class Move(NamedTuple):
    """A step in one of an actor's environments, and the values that it was chosen by."""

    env_index: int
    values: np.ndarray | None  # [A], minus infinity if illegal; None if the policy was not asked
    step: Step


class Actor:
    """Plays a policy ε-greedily in several environments. With no policy, it plays at random.

    With `noise`, a noisy network draws anew for each decision. `asks_always=False` spares a policy
    that has no state the steps at which every environment explores.
    """

    def __init__(
        self,
        envs: Sequence[Env],
        policy: Policy | None,
        seed: int,
        noise: torch.Generator | None = None,
        asks_always: bool = True,
    ) -> None:
        self.envs, self.policy = envs, policy
        self._noise, self._asks_always = noise, asks_always
        self.rngs = [seeds.generator(seed, "exploration")] * len(envs)  # by default, one for all
        self.states: list[State] = [first_state(policy) if policy else {} for _ in envs]
        self._taught: dict[str, Any] = {}

    def begin_episode(self, index: int) -> np.ndarray:
        """Returns its first frame."""
        self.states[index] = first_state(self.policy) if self.policy else {}
        return self.envs[index].reset()

    def act(self, epsilon: float) -> list[AgentStep]:
        """For training: one step in every environment. An episode that ends is followed at once."""
        steps = []
        for index, _, extras, action in self._choose(range(len(self.envs)), epsilon, paired=True):
            env = self.envs[index]
            if (step := env.step(action)).ends_game:
                finished = Episode(env.score, len(env.actions), env.success)
                first_frame = self.begin_episode(index)
                steps.append(AgentStep(index, action, step, extras, finished, first_frame))
            else:
                steps.append(AgentStep(index, action, step, extras))
        return steps

    def play(
        self,
        epsilon: float | None,
        wants_episode: Callable[[int], bool] = lambda index: True,
        before_step: Callable[[], None] = lambda: None,
    ) -> Iterator[Move]:
        """Episodes in each environment, for as long as `wants_episode` says so of its index.

        A move is yielded while its environment is still as the move left it. An ε of None always
        explores, and draws no number to decide that.
        """

        def begin(index: int) -> bool:
            if is_wanted := wants_episode(index):
                self.begin_episode(index)
            return is_wanted

        playing = [index for index in range(len(self.envs)) if begin(index)]
        while playing:
            before_step()
            for index, values, _, action in self._choose(playing, epsilon, paired=False):
                step = self.envs[index].step(action)
                yield Move(index, values, step)
                if step.ends_game and not begin(index):
                    playing.remove(index)

    def _choose(
        self, indices: Sequence[int], epsilon: float | None, paired: bool
    ) -> list[tuple[int, np.ndarray | None, dict[str, Any], int]]:
        """For each environment: its index, the legal values, the policy's extras and the action.

        With `paired`, runs that differ in ε alone draw the same random actions.
        """
        if not indices:  # an offline run has no environment
            return []
        rngs = [self.rngs[index] for index in indices]
        num_actions = self.envs[0].spec.num_actions
        explores = [epsilon is None or rng.random() < epsilon for rng in rngs]
        drawn = [int(rng.integers(num_actions)) for rng in rngs] if paired else None
        decision = self._decide(indices) if self._asks_always or not all(explores) else None

        chosen = []
        for row, index in enumerate(indices):
            env = self.envs[index]
            values, extras, legal = None, {}, env.action_mask
            if decision is not None:
                values = masks.legal_only(decision.values[row], legal)
                if decision.extras:
                    extras = {name: part[row] for name, part in decision.extras.items()}
            if values is not None and not explores[row]:
                action = int(values.argmax())
            elif drawn and legal is None:
                action = drawn[row]
            else:
                action = masks.random_action(rngs[row], num_actions, legal)
            env.begin_step(action)  # emulators in other processes get on with it meanwhile
            chosen.append((index, values, extras, action))
        return chosen

    def _decide(self, indices: Sequence[int]) -> Decision | None:
        if self.policy is None:
            return None
        if self._noise is not None:
            self.policy.network.resample_noise(self._noise)
        observations = np.array([self.envs[index].observation for index in indices])
        return decide(self.policy, observations, [self.states[index] for index in indices])

    def wrapper_states(self) -> dict[str, Any]:
        """What the first environment's wrappers have learned or, offline, were last taught."""
        return self.envs[0].wrapper_states() if self.envs else self._taught

    def teach_wrappers(self, states: dict[str, Any]) -> dict[int, np.ndarray]:
        """If there is anything to teach, episodes start anew. Returns their first frames."""
        self._taught = states
        for env in self.envs:
            env.teach_wrappers(states)
        return {index: self.begin_episode(index) for index in range(len(self.envs)) if states}

    def state_dict(self) -> dict[str, Any]:
        return {
            "wrappers": {} if self.envs else self._taught,
            "rng": self.rngs[0].bit_generator.state if self.envs else None,
            "envs": [env.state_dict() for env in self.envs],
            "policy": dict(enumerate(self.states)),
        }

    def load_state_dict(self, state: dict[str, Any]) -> dict[int, np.ndarray]:
        """Returns the first frames of the episodes that had to start anew, by index."""
        self._taught = state.get("wrappers", {})
        if self.envs:
            self.rngs[0].bit_generator.state = state["rng"]
        for index, saved in state.get("policy", {}).items():  # a branch may bring a new policy
            self.states[index] |= saved
        for index, env in enumerate(self.envs):  # emulators in other processes replay meanwhile
            env.begin_loading(state["envs"][index])
        lost = [i for i, env in enumerate(self.envs) if not env.load_state_dict(state["envs"][i])]
        if lost:
            log.warning(
                f"{len(lost)} of the episodes in progress replayed differently and start anew,"
                " so this resume is not exact."
            )
        return {index: self.begin_episode(index) for index in lost}
