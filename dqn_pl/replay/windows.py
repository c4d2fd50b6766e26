"""Replay that gives windows of steps. It adds a link from each transition to the next."""

from typing import Any

import numpy as np
import torch

from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.config.sections.learning import ReplayConfig
from dqn_pl.envs.spec import Spec
from dqn_pl.replay.batch import Windows
from dqn_pl.replay.buffer import Replay
from dqn_pl.replay.returns import Transition


class WindowReplay(Replay):
    """A window starts at any transition, except the newest few, which lack their successors."""

    def __init__(
        self, config: ReplayConfig, env: EnvConfig, spec: Spec, gamma: float, seed: int
    ) -> None:
        super().__init__(config, env, spec, gamma, seed)
        self._following = np.zeros(config.slots, np.int64)  # the same environment's next slot
        self._starts = np.zeros(config.slots, bool)  # whether a slot begins an episode
        self._newest = np.full(env.num_envs, -1)  # each environment's last slot
        self._first_frames = np.full(env.num_envs, -1)  # of the episodes under way

    def begin_episode(self, env_index: int, frame: np.ndarray) -> None:
        super().begin_episode(env_index, frame)
        self._first_frames[env_index] = self._accumulators[env_index].frame

    def _keep(self, env_index: int, transition: Transition) -> None:
        slot = self._added % len(self._ring)
        if (before := self._newest[env_index]) >= 0:
            self._following[before] = slot
        self._newest[env_index] = slot
        self._starts[slot] = transition.frame == self._first_frames[env_index]
        super()._keep(env_index, transition)

    def _walk(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slot at each place, [B, L]. An episode's last comes twice, and is marked then."""
        places = [(slots, np.zeros(len(slots), bool))]
        for _ in range(self._config.window_length - 1):
            slots, is_last = places[-1]
            following = self._following[slots]
            ends = ~is_last & self._starts[following]
            places.append((np.where(ends, slots, following), ends))
        all_slots, marks = zip(*places, strict=True)
        return np.stack(all_slots, 1), np.stack(marks, 1)

    def _batch(self, slots: np.ndarray) -> Windows:
        slots, is_last = self._walk(slots)
        rows, places = self._ring[slots], np.arange(slots.shape[1])
        frames = np.where(is_last, rows["next"], rows["frame"])
        stacks = self.frames.stacks(frames.ravel().tolist())
        # Frame numbers rise along a window. In its tail, the next observation lies beyond it.
        next_places = np.array([*map(np.searchsorted, frames, rows["next"])]).clip(max=places[-1])
        after_burn_in = places >= self._config.burn_in_steps
        before_tail = places < len(places) - self._config.n_step
        return Windows(
            observations=torch.from_numpy(stacks).unflatten(0, slots.shape),
            actions=torch.from_numpy(np.where(is_last, 0, rows["action"]).astype(np.int64)),
            rewards=torch.from_numpy(rows["reward"] * ~is_last),
            discounts=torch.from_numpy(rows["discount"] * ~is_last),
            next_places=torch.from_numpy(next_places),
            starts=torch.from_numpy(self._starts[slots] & ~is_last),
            learned=torch.from_numpy(after_burn_in & before_tail & ~is_last),
            weights=torch.ones(len(slots)),
            action_masks=self._masks_at(frames),
            indices=self._indices_of(slots),
            extras=self._extras_at(frames),
        )

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "following": self._following[: len(self)],
            "starts": self._starts[: len(self)],
            "newest": self._newest,
            "first_frames": self._first_frames,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._following[: len(self)], self._starts[: len(self)] = (
            state["following"],
            state["starts"],
        )
        self._newest, self._first_frames = state["newest"].copy(), state["first_frames"].copy()
