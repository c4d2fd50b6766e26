"""What a user's part returns from `state_dict` is what it gets back."""

import datetime
import pickle
from collections import Counter, defaultdict, deque
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import cartpole

from dqn_pl import DQNModule, fit
from dqn_pl.support.plain_data import is_plain


def state():
    episodes = [np.arange(3), {"frames": np.ones((2, 3), np.uint8)[:, ::2]}, np.zeros((0, 4))]
    records = np.zeros(2, [("reward", "f4"), ("done", "?")])
    counts = Counter({(0, 1): 2}), defaultdict(list, {np.int64(3): [1]}), {frozenset([1]): {2}}
    others = Path("a"), datetime.timedelta(seconds=2), b"bytes", np.float32(0.5), torch.ones(2)
    return [episodes, deque([records], 5), counts, others, np.random.default_rng(7)]


class Remembering(DQNModule):
    loaded = None

    def build_experience(self):
        experience = super().build_experience()
        save, load = experience.state_dict, experience.load_state_dict

        def load_with_mine(saved):
            Remembering.loaded = saved.pop("mine")
            load(saved)

        experience.state_dict = lambda: save() | {"mine": state()}
        experience.load_state_dict = load_with_mine
        return experience


def test_an_experiences_state_comes_back_as_it_was():
    for steps in 10, 20:
        fit(cartpole({"model.class_path": f"{__name__}.Remembering", "total_steps": steps}))
    (*values, generator), (*expected, fresh) = Remembering.loaded, state()
    assert repr(values) == repr(expected) and generator.random() == fresh.random()
    assert values[0][0].flags.writeable and is_plain(state())


@pytest.mark.parametrize("value", [object(), [pickle], {"a": np.array([None])}, {len: 1}])
def test_what_would_need_pickle_is_not_plain(value):
    assert not is_plain(value)
