"""Replay that gives windows of steps. It adds a link from each transition to the next."""

from typing import Any

import numpy as np
import torch

from dqn_pl.replay.batch import Windows
from dqn_pl.replay.buffer import Replay
from dqn_pl.replay.returns import Transition
from dqn_pl.replay.samplers import indices_of


def _places_of(wanted: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Where each wanted frame is in its window, [B, L]. The last place, if it lies beyond."""
    # Frame numbers rise along a window, except where it goes from a dataset's end to its start.
    laps = np.cumsum(np.diff(frames, prepend=0) < 0, axis=1) * (wanted.max() + 1)
    places = np.array([*map(np.searchsorted, frames + laps, wanted + laps)])
    return places.clip(max=frames.shape[1] - 1)


class WindowReplay(Replay):
    """A window starts at any transition, except the newest few, which lack their successors.

    Offline it starts at those too, and runs on into the first episode as into any next one.
    """

    _other_batches = ("rollout_steps",)

    def _allocate(self) -> None:
        super()._allocate()
        slots, num_envs = len(self._ring), self.config.env.num_envs
        self._following = np.zeros(slots, np.int64)  # the same environment's next slot, or 0
        self._starts = np.zeros(slots, bool)  # whether a slot begins an episode
        self._newest = np.full(num_envs, -1)  # each environment's last slot
        self._first_frames = np.full(num_envs, -1)  # of the episodes under way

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
        """The slot at each place, [B, L], and whether that place is an episode's last observation.

        No transition begins at such an observation, so it repeats the slot of the one before.
        """
        places = [(slots, np.zeros(len(slots), bool))]
        for _ in range(self.config.replay.window_length - 1):
            slots, is_last = places[-1]
            following = self._following[slots]
            ends = ~is_last & self._starts[following]
            places.append((np.where(ends, slots, following), ends))
        all_slots, marks = zip(*places, strict=True)
        return np.stack(all_slots, 1), np.stack(marks, 1)

    def batch(self, indices: np.ndarray) -> Windows:
        slots, is_last = self._walk(self._slots_of(indices))
        rows, places = self._ring[slots], np.arange(slots.shape[1])
        frames = np.where(is_last, rows["next"], rows["frame"])
        stacks = self.frames.stacks(frames.ravel())
        after_burn_in = places >= self.config.replay.burn_in_steps
        before_tail = places < len(places) - self.config.replay.n_step
        return Windows(
            observations=torch.from_numpy(stacks).unflatten(0, slots.shape),
            actions=torch.from_numpy(np.where(is_last, 0, rows["action"]).astype(np.int64)),
            rewards=torch.from_numpy(rows["reward"] * ~is_last),
            discounts=torch.from_numpy(rows["discount"] * ~is_last),
            next_places=torch.from_numpy(_places_of(rows["next"], frames)),
            starts=torch.from_numpy(self._starts[slots] & ~is_last),
            learned=torch.from_numpy(after_burn_in & before_tail & ~is_last),
            weights=torch.ones(len(slots)),
            action_masks=self._masks_at(frames),
            indices=torch.from_numpy(indices_of(slots, self.stored.start, len(self._ring))),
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
        self._following[: len(self)] = state["following"]
        self._starts[: len(self)] = state["starts"]
        self._newest, self._first_frames = state["newest"].copy(), state["first_frames"].copy()
