"""The agent really learns."""

import numpy as np
import pytest
from helpers import RAINBOW, cartpole, summary

from dqn_pl import fit, load_agent

CORRIDOR = {
    "total_steps": 1500,
    "env.id": "toys:Corridor-v0",
    "model": {"gamma": 0.9, "target_sync_steps": 40},
    "optimizer": {"lr": 0.01, "lr_anneal_steps": 1400},
    "replay": {"capacity": 500, "batch_size": 32, "n_step": 1, "update_every_steps": 3},
    "epsilon": {"end": 0.2, "anneal_steps": 500},
    "eval": {"every_steps": None, "final_games": 0},
}
ATOMS = {"model.atoms": 21, "model.value_min": 0, "model.value_max": 1}
SWITCHES = {
    "plain": {},
    "double": {"model.double": True},
    "dueling": {"model.dueling": True},
    "n_step": {"replay.n_step": 3, "epsilon.end": 0.02},  # its returns follow the policy played
    "prioritized": {"replay.prioritized": True},
    "noisy": {"model.noisy": True},
    "categorical": {"model.head": "categorical"} | ATOMS,
    "hl_gauss": {"model.head": "hl_gauss", "model.value_min": -0.5, "model.value_max": 1.5},
    "soft target": {"model.target_tau": 0.1},
    "quantile": {"model": {"head": "quantile", "quantiles": 5}},
    "all": RAINBOW | ATOMS | {"replay.n_step": 3, "epsilon.end": 0.02},
}


@pytest.mark.parametrize("switch", SWITCHES)
def test_each_switch_learns_the_corridors_true_values(switch):
    agent = load_agent(fit(cartpole(CORRIDOR, SWITCHES[switch])), trust_code=True)
    cells = np.eye(6)[:5]
    assert agent.act(cells).tolist() == [1] * 5
    np.testing.assert_allclose(agent.q_values(cells)[:, 1], 0.9 ** np.arange(4, -1, -1), atol=0.05)


def test_double_overestimates_less():
    casino = {
        "total_steps": 1600,
        "env": {"id": "toys:Casino-v0", "clip_rewards": False},
        "model": {
            "network": "linear",
            "layer_norm": False,
            "loss": "squared",
            "target_sync_steps": 400,
        },
        "optimizer": {"name": "torch.optim.SGD", "lr": 1.0, "lr_anneal_steps": None},
        "replay.capacity": 100,
        "epsilon.end": 1.0,
    }

    def overestimate(double, seed):
        config = cartpole(CORRIDOR, casino, {"model.double": double, "seed": seed})
        return load_agent(fit(config), trust_code=True).q_values(0).mean()

    plain, double = (np.mean([overestimate(d, seed) for seed in range(3)]) for d in (False, True))
    assert plain > 0.5 and double < plain / 2


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_cartpole_recipe_reaches_475(seed):
    assert summary(fit("cartpole", {"seed": seed, "wandb.mode": "disabled"}))["final_score"] >= 475


ROLLOUTS = {
    "model.target_network": False,
    "env.num_envs": 8,
    "replay": {"enabled": False, "warmup_steps": 0, "n_step": 1, "rollout_steps": 16},
}
SUCCESSORS = {
    "quantile": {"model": {"head": "quantile", "quantiles": 16}},
    "implicit quantile": {"model": {"head": "implicit_quantile", "quantiles": 8}},
    "munchausen": {"model.munchausen": True},
    "rollouts": ROLLOUTS,
}


@pytest.mark.slow
@pytest.mark.parametrize("agent", SUCCESSORS)
def test_each_successor_learns_cartpole(agent):
    run = fit("cartpole", SUCCESSORS[agent], {"total_steps": 30_000, "wandb.mode": "disabled"})
    assert summary(run)["final_score"] >= 150  # random play scores 22
