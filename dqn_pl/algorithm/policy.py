"""How the agent acts. One policy plays in training, evaluation, videos and `load_agent`."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from dqn_pl.networks import QNetwork
from dqn_pl.replay.batch import send
from dqn_pl.support.errors import InputError

Arrays = Mapping[str, np.ndarray]
State = dict[str, np.ndarray]  # what a policy remembers of one episode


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


def first_state(policy: Policy) -> State:
    return {name: np.array(part) for name, part in policy.begin_episode().items()}


@torch.no_grad()
def decide(
    policy: Policy, observations: np.ndarray, states: Sequence[State] | None = None
) -> Decision:
    """Asks the policy, and moves each of the states on. Without states, each episode is new."""
    count = len(observations)
    if states is None:
        states = [first_state(policy) for _ in range(count)]
    if policy.network.training:
        policy.network.eval()
    stacked = {name: np.stack([state[name] for state in states]) for name in states[0]}
    values, changed, extras = Decision(*policy(observations, stacked))
    values = np.asarray(values)
    parts = [*changed.values(), *extras.values()]
    is_uneven = bool(parts) and any(np.shape(part)[:1] != (count,) for part in parts)
    if values.ndim != 2 or len(values) != count or is_uneven:
        raise InputError(
            f"For {count} observations, a policy must return values of shape"
            f" [{count}, actions], and state and extras with {count} rows each."
        )
    for name, part in changed.items():
        for state, row in zip(states, np.asarray(part), strict=True):
            state[name] = np.array(row)
    return Decision(values, changed, {name: np.asarray(part) for name, part in extras.items()})
