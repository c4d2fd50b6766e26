"""The ring of transitions."""

from collections import defaultdict
from fractions import Fraction
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dqn_pl.config import Config
from dqn_pl.envs import Step
from dqn_pl.envs.spec import Spec
from dqn_pl.replay.batch import Batch, Windows
from dqn_pl.replay.columns import Column
from dqn_pl.replay.experience import Experience
from dqn_pl.replay.frames import FrameStore, compress
from dqn_pl.replay.returns import Accumulator, Transition
from dqn_pl.replay.samplers import Sampler, build_sampler, steps_held_back
from dqn_pl.support.errors import InputError

_ROW = np.dtype(
    [("frame", "<i8"), ("action", "<i4"), ("reward", "<f4"), ("discount", "<f4"), ("next", "<i8")]
)


def estimate_transition_bytes(frames: np.ndarray) -> float:
    """Memory for one transition, if later frames compress as these do."""
    index_and_priority = 16 + 8
    return float(np.mean([len(compress(f)) for f in frames])) + _ROW.itemsize + index_and_priority


class Replay(Experience):
    """Holds the newest `replay.capacity` transitions, and gives those that its sampler draws."""

    _other_batches: tuple[str, ...] = ("sequence_steps", "rollout_steps")  # keys it cannot honour

    def __init__(self, config: Config, spec: Spec) -> None:
        replay, num_envs = config.replay, config.env.num_envs
        for key in self._other_batches:
            if getattr(replay, key):
                raise InputError(f"{type(self).__name__} gives no batches for replay.{key}.")
        self.config, self.spec = config, spec
        self.frames = FrameStore(spec)
        self._illegal = Column()  # a bit for each action; it stays empty unless there are masks
        self._extras: dict[str, Column] = defaultdict(Column)
        self._accumulators = [
            Accumulator(replay.n_step, config.model.gamma) for _ in range(num_envs)
        ]
        self._added = 0
        self.largest_reward = 0.0  # in size, of one step, as it is learned from
        self._drawn = np.zeros(0, np.int64)  # the indices of the last minibatch
        # The most that an episode's frames have been apart in the store. A step adds up to three.
        self._widest_gap = 3 * num_envs
        self._held_back = steps_held_back(config)
        self._update_period = Fraction(replay.update_every_steps).limit_denominator(1000)
        first_batch = replay.batch_size + num_envs * (replay.n_step - 1) + self._held_back
        self._learning_starts = 0 if replay.offline else max(replay.warmup_steps, first_batch)
        if replay.offline:
            self.reserve(1)  # until the data or a save gives its size
        else:
            self._allocate()

    def _allocate(self) -> None:
        self._ring = np.zeros(self.config.replay.slots, _ROW)
        self.sampler = build_sampler(self.config)

    def reserve(self, transitions: int) -> None:
        if self.config.replay.offline:
            sized = self.config.replay.model_copy(update={"capacity": transitions})
            self.config = self.config.model_copy(update={"replay": sized})
            self._allocate()

    @property
    def stored(self) -> range:
        """The indices of the transitions that can be drawn, oldest first."""
        return range(self._added - len(self), self._added - self._held_back)

    def __len__(self) -> int:
        return min(self._added, len(self._ring))

    @property
    def nbytes(self) -> int:
        stores = self.frames, self._illegal, *self._extras.values(), self._ring[: len(self)]
        return sum(store.nbytes for store in stores)  # type: ignore[attr-defined]

    # Writing

    def begin_episode(self, env_index: int, frame: np.ndarray) -> None:
        padding = None
        if self.config.env.stack_padding == "zeros":
            padding = self.frames.add(np.zeros_like(frame), previous=None)
        first = self.frames.add(frame, previous=padding)
        for transition in self._accumulators[env_index].begin_episode(first):
            self._keep(env_index, transition)

    def add(self, env_index: int, action: int, step: Step, /, **extras: np.ndarray) -> None:
        accumulator = self._accumulators[env_index]
        left, reached = accumulator.frame, self.frames.add(step.frame, previous=accumulator.frame)
        if reached - left > self._widest_gap:
            self._widest_gap = reached - left
        for frame, mask in (left, step.previous_action_mask), (reached, step.action_mask):
            if mask is not None:
                self._illegal.set(frame, np.packbits(~mask))
        for name, value in extras.items():
            self._extras[name].set(left, value)
        reward, terminal = step.for_learning(self.config.env)
        if abs(reward) > self.largest_reward:
            self.largest_reward = abs(float(reward))
        for transition in accumulator.step(action, reward, reached, terminal, step.truncated):
            self._keep(env_index, transition)

    def _keep(self, env_index: int, transition: Transition) -> None:
        slot = self._added % len(self._ring)
        if self._added >= len(self._ring):
            self._discard_frames(int(self._ring["frame"][slot]))
        self._ring[slot] = transition
        if self._added >= self._held_back:
            self.sampler.added(self._added - self._held_back)
        self._added += 1

    def _discard_frames(self, overwritten: int) -> None:
        """Later transitions may begin before this frame, and their stacks reach further still."""
        reach = self._widest_gap * (self.config.replay.n_step + self.spec.frame_stack + 2)
        if self.frames.discard_before(overwritten - reach):
            for column in self._illegal, *self._extras.values():
                column.discard_before(overwritten - reach)

    # Reading

    def updates_due(self, steps: int) -> int:
        period = self._update_period  # in whole numbers, which are faster than a Fraction
        return max(0, steps - self._learning_starts) * period.denominator // period.numerator

    def sample(self, steps: int) -> Batch | Windows:
        indices, weights = self.sampler.draw(self.stored, steps)
        self._drawn = np.asarray(indices)
        return self.batch(self._drawn)._replace(weights=torch.from_numpy(np.array(weights, "f4")))

    def batch(self, indices: np.ndarray) -> Batch | Windows:
        """What the learner is given for these indices."""
        return self.transitions(indices)

    def transitions(self, indices: np.ndarray) -> Batch:
        rows = self._ring.take(self._slots_of(indices))
        stacks = self.frames.stacks(np.concatenate([rows["frame"], rows["next"]]))
        return Batch(
            observations=torch.from_numpy(stacks[: len(rows)]),
            actions=torch.from_numpy(rows["action"].astype(np.int64)),
            rewards=torch.from_numpy(rows["reward"].copy()),
            discounts=torch.from_numpy(rows["discount"].copy()),
            next_observations=torch.from_numpy(stacks[len(rows) :]),
            weights=torch.from_numpy(np.ones(len(rows), np.float32)),
            action_masks=self._masks_at(rows["frame"]),
            next_action_masks=self._masks_at(rows["next"]),
            indices=torch.from_numpy(np.array(indices, np.int64)),
            extras=self._extras_at(rows["frame"]),
        )

    def _slots_of(self, indices: np.ndarray) -> np.ndarray:
        """A wrong index would otherwise wrap around the ring, and give another transition."""
        indices, stored = np.asarray(indices), self.stored
        if indices.min() < stored.start or indices.max() >= stored.stop:
            raise InputError(
                f"Replay holds the indices in {stored}, and was asked for {indices.min()} to"
                f" {indices.max()}."
            )
        return np.asarray(indices % len(self._ring))

    def _masks_at(self, frames: np.ndarray) -> Tensor | None:
        if not self._illegal.chunks:
            return None
        illegal = np.unpackbits(self._illegal.get(frames), axis=-1, count=self.spec.num_actions)
        return torch.from_numpy(illegal == 0)

    def _extras_at(self, frames: np.ndarray) -> dict[str, Tensor]:
        columns = self._extras.items()
        return {name: torch.from_numpy(col.get(frames)) for name, col in columns if col.chunks}

    def update_priorities(self, losses: Tensor, errors: Tensor) -> None:
        if type(self.sampler).update is not Sampler.update:  # or nothing need wait for the device
            sizes = losses if self.config.replay.priority == "loss" else errors
            self.sampler.update(self._drawn, sizes.float().cpu().numpy())

    # Saving

    def state_dict(self) -> dict[str, Any]:
        """Large arrays are views, not copies: save them before the next step."""
        return {
            "added": self._added,
            "largest_reward": self.largest_reward,
            "widest_gap": self._widest_gap,
            "ring": self._ring[: len(self)].view(np.uint8),
            "frames": self.frames.state_dict(),
            "masks": dict(self._illegal.chunks),
            "extras": {name: dict(column.chunks) for name, column in self._extras.items()},
            "accumulators": [accumulator.state_dict() for accumulator in self._accumulators],
            "sampler": self.sampler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.reserve(state["added"])
        self._added = state["added"]
        self._widest_gap = state["widest_gap"]
        self._ring[: len(self)] = np.frombuffer(state["ring"], _ROW)
        # Earlier formats lack this, and their migration does not read the ring's file.
        stored_reward = float(np.abs(self._ring["reward"][: len(self)]).max(initial=0))
        self.largest_reward = state.get("largest_reward", stored_reward)
        self.frames.load_state_dict(state["frames"])
        self._illegal = Column(state["masks"])
        self._extras.update({name: Column(chunks) for name, chunks in state["extras"].items()})
        for accumulator, saved in zip(self._accumulators, state["accumulators"], strict=True):
            accumulator.load_state_dict(saved)
        self.sampler.load_state_dict(state["sampler"])
