"""From one environment's steps to n-step transitions."""

from typing import Any, NamedTuple


class Transition(NamedTuple):
    frame: int  # the newest frame of the observation
    action: int
    reward: float
    discount: float
    next_frame: int


class Accumulator:
    def __init__(self, n_step: int, gamma: float) -> None:
        self._n_step, self._gamma = n_step, gamma
        self._open: list[Transition] = []
        self.frame = -1  # where the environment is now

    def begin_episode(self, frame: int) -> list[Transition]:
        """The transitions left open by an episode that was broken off, as by a time limit."""
        left, self._open, self.frame = self._open, [], frame
        return left

    def step(
        self, action: int, reward: float, frame: int, terminal: bool, truncated: bool
    ) -> list[Transition]:
        """The transitions that this step completes. A terminal or a time limit completes all."""
        discount = 0.0 if terminal else self._gamma
        window = [
            Transition(first, taken, total + weight * reward, weight * discount, frame)
            for first, taken, total, weight, _ in self._open
        ]
        window.append(Transition(self.frame, action, reward, discount, frame))
        complete = len(window) if terminal or truncated else int(len(window) == self._n_step)
        self._open, self.frame = window[complete:], frame
        return window[:complete]

    def state_dict(self) -> dict[str, Any]:
        return {"frame": self.frame, "open": [list(transition) for transition in self._open]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.frame, self._open = state["frame"], [Transition(*row) for row in state["open"]]
