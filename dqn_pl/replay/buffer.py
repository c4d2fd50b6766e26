"""The ring of transitions."""

from collections import defaultdict
from fractions import Fraction
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.config.sections.learning import ReplayConfig
from dqn_pl.envs import Step
from dqn_pl.envs.spec import Spec
from dqn_pl.replay.batch import Batch, Windows
from dqn_pl.replay.columns import Column
from dqn_pl.replay.experience import Experience
from dqn_pl.replay.frames import FrameStore, compress
from dqn_pl.replay.returns import Accumulator, Transition
from dqn_pl.replay.samplers import build_sampler
from dqn_pl.support import seeds

_ROW = np.dtype(
    [("frame", "<i8"), ("action", "<i4"), ("reward", "<f4"), ("discount", "<f4"), ("next", "<i8")]
)


def estimate_transition_bytes(frames: np.ndarray) -> float:
    """Memory for one transition, if later frames compress as these do."""
    index_and_priority = 16 + 8
    return float(np.mean([len(compress(f)) for f in frames])) + _ROW.itemsize + index_and_priority


class Replay(Experience):
    """Holds the newest `capacity` transitions of environments that step in turn."""

    def __init__(
        self, config: ReplayConfig, env: EnvConfig, spec: Spec, gamma: float, seed: int
    ) -> None:
        self.frames = FrameStore(spec)
        self._illegal = Column()  # a bit for each action; it stays empty unless there are masks
        self._extras: dict[str, Column] = defaultdict(Column)
        self._config, self._env, self._num_actions = config, env, spec.num_actions
        self._ring = np.zeros(config.slots, _ROW)
        self._added = 0
        self._accumulators = [Accumulator(config.n_step, gamma) for _ in range(env.num_envs)]
        held_back = config.steps_held_back(env.num_envs)
        self._sampler = build_sampler(config, seeds.generator(seed, "sampling"), held_back)
        self._drawn = np.zeros(0, np.int64)  # the slots of the last minibatch
        # How far before the oldest transition's frame any other may reach. A step adds up to three.
        self._reach = 3 * env.num_envs * (config.n_step + spec.frame_stack + 2)
        self._update_period = Fraction(config.update_every_steps).limit_denominator(1000)
        first_batch = config.batch_size + env.num_envs * (config.n_step - 1) + held_back
        self._learning_starts = 0 if config.offline else max(config.warmup_steps, first_batch)

    def __len__(self) -> int:
        return min(self._added, len(self._ring))

    @property
    def nbytes(self) -> int:
        stores = self.frames, self._illegal, *self._extras.values(), self._ring[: len(self)]
        return sum(store.nbytes for store in stores)  # type: ignore[attr-defined]

    # Writing

    def begin_episode(self, env_index: int, frame: np.ndarray) -> None:
        padding = None
        if self._env.stack_padding == "zeros":
            padding = self.frames.add(np.zeros_like(frame), previous=None)
        first = self.frames.add(frame, previous=padding)
        for transition in self._accumulators[env_index].begin_episode(first):
            self._keep(env_index, transition)

    def add(self, env_index: int, action: int, step: Step, /, **extras: np.ndarray) -> None:
        accumulator = self._accumulators[env_index]
        left, reached = accumulator.frame, self.frames.add(step.frame, previous=accumulator.frame)
        for frame, mask in (left, step.previous_action_mask), (reached, step.action_mask):
            if mask is not None:
                self._illegal.set(frame, np.packbits(~mask))
        for name, value in extras.items():
            self._extras[name].set(left, value)
        reward, terminal = step.for_learning(self._env)
        for transition in accumulator.step(action, reward, reached, terminal, step.truncated):
            self._keep(env_index, transition)

    def _keep(self, env_index: int, transition: Transition) -> None:
        slot = self._added % len(self._ring)
        if self._added >= len(self._ring):
            oldest_needed = int(self._ring["frame"][slot]) - self._reach
            if self.frames.discard_before(oldest_needed):
                for column in self._illegal, *self._extras.values():
                    column.discard_before(oldest_needed)
        self._ring[slot] = transition
        self._sampler.added(self._added)
        self._added += 1

    # Reading

    def updates_due(self, steps: int) -> int:
        return max(0, steps - self._learning_starts) // self._update_period

    def sample(self, steps: int) -> Batch | Windows:
        self._drawn, weights = self._sampler.draw(self._added, steps)
        return self._batch(self._drawn)._replace(weights=torch.from_numpy(weights).float())

    def _batch(self, slots: np.ndarray) -> Batch | Windows:
        return self.transitions(slots)

    def transitions(self, slots: np.ndarray) -> Batch:
        rows = self._ring[slots]
        stacks = self.frames.stacks([*rows["frame"].tolist(), *rows["next"].tolist()])
        return Batch(
            observations=torch.from_numpy(stacks[: len(rows)]),
            actions=torch.from_numpy(rows["action"].astype(np.int64)),
            rewards=torch.from_numpy(rows["reward"].copy()),
            discounts=torch.from_numpy(rows["discount"].copy()),
            next_observations=torch.from_numpy(stacks[len(rows) :]),
            weights=torch.ones(len(rows)),
            action_masks=self._masks_at(rows["frame"]),
            next_action_masks=self._masks_at(rows["next"]),
            indices=self._indices_of(slots),
            extras=self._extras_at(rows["frame"]),
        )

    def _masks_at(self, frames: np.ndarray) -> Tensor | None:
        if not self._illegal.chunks:
            return None
        illegal = np.unpackbits(self._illegal.get(frames), axis=-1, count=self._num_actions)
        return torch.from_numpy(illegal == 0)

    def _extras_at(self, frames: np.ndarray) -> dict[str, Tensor]:
        columns = self._extras.items()
        return {name: torch.from_numpy(col.get(frames)) for name, col in columns if col.chunks}

    def _indices_of(self, slots: np.ndarray) -> Tensor:
        newest = self._added - 1
        return torch.from_numpy(newest - (newest - slots) % len(self._ring))

    def update_priorities(self, losses: Tensor, errors: Tensor) -> None:
        if self._config.prioritized:  # otherwise nothing waits for the device
            sizes = losses if self._config.priority == "loss" else errors
            self._sampler.update(self._drawn, sizes.float().cpu().numpy())

    # Saving

    def state_dict(self) -> dict[str, Any]:
        """Large arrays are views, not copies: save them before the next step."""
        return {
            "added": self._added,
            "ring": self._ring[: len(self)].view(np.uint8),
            "frames": self.frames.state_dict(),
            "masks": dict(self._illegal.chunks),
            "extras": {name: dict(column.chunks) for name, column in self._extras.items()},
            "accumulators": [accumulator.state_dict() for accumulator in self._accumulators],
            "sampler": self._sampler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._added = state["added"]
        self._ring[: len(self)] = np.frombuffer(state["ring"], _ROW)
        self.frames.load_state_dict(state["frames"])
        self._illegal = Column(state["masks"])
        self._extras.update({name: Column(chunks) for name, chunks in state["extras"].items()})
        for accumulator, saved in zip(self._accumulators, state["accumulators"], strict=True):
            accumulator.load_state_dict(saved)
        self._sampler.load_state_dict(state["sampler"])
