"""How the agent acts. One policy plays in training, evaluation, videos and `load_agent`."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from dqn_pl.envs import masks
from dqn_pl.networks import QNetwork
from dqn_pl.replay.batch import send
from dqn_pl.support.errors import InputError

Arrays = Mapping[str, np.ndarray]


class Decision(NamedTuple):
    """What a policy makes of N observations. Every array has a row for each of them."""

    values: np.ndarray  # [N, A]; unless it explores, the agent takes the best legal action
    state: Arrays = {}  # the parts of the state that have changed
    extras: Arrays = {}  # stored with the step, and given back in `batch.extras`


class Policy:
    """Acts by a network's Q-values, and carries its memory if it has one.

    `values` takes the place of a network without memory, as a module's `policy` method does.
    """

    training = False  # true only while it gathers experience

    def __init__(
        self, network: QNetwork, values: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> None:
        self.network, self._values = network, values

    def begin_episode(self) -> Arrays:
        """The state in which one environment starts an episode."""
        memory = self.network.memory
        return {} if memory is None else {"memory": np.zeros(memory.state_width, np.float32)}

    def __call__(self, observations: np.ndarray, state: Arrays) -> Decision:
        if self._values is not None:
            return Decision(self._values(observations))
        if self.network.memory is None:
            return Decision(self.network(self.tensor(observations)).numpy(force=True))
        q, after = self.network.step(self.tensor(observations), self.tensor(state["memory"]))
        # Learning starts each window from the memory that the agent had there.
        before = {"memory": state["memory"]}
        return Decision(q.numpy(force=True), {"memory": after.numpy(force=True)}, before)

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        """On the network's device."""
        device = next(self.network.parameters()).device
        tensor: torch.Tensor = send(torch.from_numpy(array), device)
        return tensor


class Player:
    """A policy at play in several environments, with a state for each.

    With `noise`, a noisy network draws anew for each decision.
    """

    def __init__(self, policy: Policy, count: int, noise: torch.Generator | None = None) -> None:
        self.policy, self._noise = policy, noise
        self.states: list[dict[str, np.ndarray]] = [{} for _ in range(count)]
        for index in range(count):
            self.begin_episode(index)

    def begin_episode(self, index: int) -> None:
        self.states[index] = {k: np.array(v) for k, v in self.policy.begin_episode().items()}

    @torch.no_grad()
    def decide(self, observations: np.ndarray, indices: Sequence[int] | None = None) -> Decision:
        """For every environment, or for those that are named. Their states move on."""
        states = self.states if indices is None else [self.states[index] for index in indices]
        network = self.policy.network
        if network.training:
            network.eval()
        if self._noise is not None:
            network.resample_noise(self._noise)
        stacked = {name: np.stack([state[name] for state in states]) for name in states[0]}
        values, changed, extras = Decision(*self.policy(observations, stacked))
        values = np.asarray(values)
        rows = [*changed.values(), *extras.values()]
        if values.ndim != 2 or any(
            np.shape(part)[:1] != (len(states),) for part in (values, *rows)
        ):
            raise InputError(
                f"For {len(states)} observations, a policy must return values of shape"
                f" [{len(states)}, actions], and state and extras with {len(states)} rows each."
            )
        for name, part in changed.items():
            for state, row in zip(states, np.asarray(part), strict=True):
                state[name] = np.array(row)
        return Decision(values, changed, {name: np.asarray(part) for name, part in extras.items()})


def epsilon_greedy(
    values: Callable[[], np.ndarray],
    num_actions: int,
    legal: Sequence[np.ndarray | None],
    epsilon: float,
    rng: np.random.Generator,
    draws_always: bool = False,
) -> list[int]:
    """An action for each mask of legal actions. `values` is not called if all are random.

    With `draws_always`, runs that differ in ε alone get the same random actions.
    """
    explores = [rng.random() < epsilon for _ in legal]
    drawn = [int(rng.integers(num_actions)) for _ in legal] if draws_always else None
    q, actions = None if all(explores) else values(), []
    for index, mask in enumerate(legal):
        if q is not None and not explores[index]:
            actions.append(int(masks.legal_only(q[index], mask).argmax()))
        elif drawn and mask is None:
            actions.append(drawn[index])
        else:
            actions.append(masks.random_action(rng, num_actions, mask))
    return actions
