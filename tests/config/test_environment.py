import re

import pytest

from dqn_pl import load_config


def alterations(*sources):
    env = load_config(*sources).env
    return env.frame_skip, env.frame_stack, env.clip_rewards, env.preprocessing


@pytest.mark.parametrize("recipes", [[], ["cartpole"], ["minatar"], ["quick"], ["rainbow"]])
def test_off_atari_nothing_is_altered_by_default(recipes):
    assert alterations(*recipes, {"env.id": "Acrobot-v1"}) == (1, 1, False, "none")


def test_ataris_rules_apply_when_they_are_asked_for():
    atari, acrobot = (4, 4, True, "nature2015"), {"env.id": "Acrobot-v1"}
    assert alterations({"env.id": "pong"}) == alterations("nature2015", acrobot) == atari
    assert alterations(acrobot, {"env.frame_skip": 4}) == (4, 1, False, "none")
    assert load_config("nature2015", acrobot).env.noop_max == 0


@pytest.mark.parametrize("game", ["Acrobot-v1", "Pong-ram-v4", "ALE/Blackjack-v5"])
def test_loading_a_config_again_changes_nothing(game):
    config = load_config({"env.id": game})
    assert load_config(config) == config


@pytest.mark.parametrize(
    "spelling", ["Pong-ram-v4", "ALE/Pong-ram-v5", "Pong-ramNoFrameskip-v4", "pong_ram"]
)
def test_a_ram_id_implies_ram(spelling):
    env = load_config("nature2015", {"env.id": spelling}).env
    assert (env.id, env.observation, env.frame_skip) == ("pong", "ram", 4)


@pytest.mark.parametrize(
    ("game", "keys", "cause"),
    [
        ("Acrobot-v1", {"noop_max": 30}, "env.noop_max applies to Atari only"),
        ("Acrobot-v1", {"life_loss_terminal": True}, "Atari only"),
        ("Acrobot-v1", {"mode": 0}, "Atari only"),
        ("Acrobot-v1", {"observation": "ram"}, "Atari only"),
        ("pong", {"kwargs": {"mode": 1}}, "Use env.mode"),
        ("pong", {"preprocessing": "none"}, "must be nature2015 or nips2013"),
        ("pong", {"observation": "ram", "preprocessing": "nips2013"}, "is for screens"),
        ("Pong-ram-v4", {"observation": "screen"}, "is a RAM id"),
        ("Blackjack", {}, "ALE/Blackjack-v5 for the cartridge, or Blackjack-v1"),
        ("Blackjack-v0", {}, "means both"),
        ("Warehouse-v2", {}, "MODULE:Warehouse-v2"),
    ],
)
def test_what_cannot_be_honoured_is_refused(game, keys, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        load_config({"env": {"id": game, **keys}})


@pytest.mark.parametrize(
    ("key", "answer"),
    [
        ("buffer_size", "replay.capacity"),
        ("replay.buffer_size", "replay.capacity"),
        ("total-timesteps", "total_steps"),
        ("exploration_fraction", "epsilon.anneal_steps, which counts steps"),
        ("policy_kwargs.net_arch", "model.mlp_hidden"),
    ],
)
def test_another_librarys_key_gets_ours(key, answer):
    with pytest.raises(ValueError, match=answer):
        load_config({key: 1})
