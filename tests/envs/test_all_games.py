"""Every one-player game, the 57 of the benchmark among them."""

import numpy as np
import pytest
from ale_py import roms
from helpers import atari, summary

from dqn_pl import fit
from dqn_pl.agent import scores
from dqn_pl.envs import make_env

GAMES = sorted(set(roms.get_all_rom_ids()) - {"combat", "joust", "maze_craze", "warlords"})


def test_the_benchmarks_games_are_all_here():
    assert len(set(scores.table("atari57_human_random")) & set(GAMES)) == 57


@pytest.mark.slow
@pytest.mark.parametrize("game", GAMES)
def test_a_game_takes_updates_and_restores_in_mid_game(game):
    keys = {"total_steps": 60, "eval.final_games": 0, "model.network": "nature"}
    config = atari(keys, {"env": {"id": game, "num_envs": 1, "max_game_frames": 200}})
    assert summary(fit(config))["updates"] == 5
    original, restored = make_env(config.env, 0), make_env(config.env, 1)
    original.reset()
    actions = np.random.default_rng(0).integers(original.spec.num_actions, size=160).tolist()
    for index, action in enumerate(actions):
        if index == 80:
            assert restored.load_state_dict(original.state_dict())
        for env in [original, restored][: 1 + (index >= 80)]:
            if env.step(action).ends_game:
                env.reset()
    assert np.array_equal(original.observation, restored.observation)
