"""Small configs, and ways to compare runs."""

import csv
import json
import subprocess
import sys
import time
from pathlib import Path

import torch
from torch import nn

from dqn_pl import load_config, read_metrics
from dqn_pl.algorithm.actor import Actor
from dqn_pl.config.files import dump_yaml
from dqn_pl.config.needs import in_effect
from dqn_pl.envs import spec_of
from dqn_pl.networks import build_network, with_kernels

ROOT = Path(__file__).parent.parent
PONG_AGENT = ROOT / "agents" / "pong_quick.ckpt"
COMMAND = [sys.executable, "-m", "dqn_pl"]

TINY = {
    "total_steps": 240,
    "env.num_envs": 2,
    "model.target_sync_steps": 14,
    "replay": {"capacity": 50, "warmup_steps": 40, "batch_size": 8, "n_step": 3},
    "epsilon.anneal_steps": 100,
    "eval": {"every_steps": 80, "games": 2, "final_games": 2, "held_out_states": 5},
    "log.every_steps": 30,
    "wandb.mode": "disabled",
}
ATARI = {
    "env": {"id": "breakout", "sticky_action_probability": 0.25, "max_game_frames": 300},
    "eval": {"games": 1, "final_games": 1, "max_game_frames": 80},
    "model.center_input": False,
    "replay": {"update_every_steps": 4, "prioritized": False},
    "trainer.precision": "32-true",
}
RAINBOW = {
    "model": {"double": True, "dueling": True, "noisy": True, "head": "categorical"},
    "replay.prioritized": True,
}


def cartpole(*overrides):
    return load_config("cartpole", TINY, {"model.mlp_hidden": [16]}, *overrides)


def atari(*overrides):
    return load_config("quick", TINY, ATARI, *overrides)


def write_yaml(path, content):
    tree = content if isinstance(content, dict) else in_effect(content)
    Path(path).write_text(dump_yaml(tree))
    return path


def checkpoint(run, name="last"):
    return torch.load(Path(run, "checkpoints", f"{name}.ckpt"), weights_only=True)


def summary(run):
    return json.loads(Path(run, "summary.json").read_text())


def untimed(row):
    return {key: value for key, value in row.items() if key != "wall_seconds"}


def same_weights(run, other, name="last"):
    ours, theirs = (checkpoint(folder, name)["state_dict"] for folder in (run, other))
    return ours.keys() == theirs.keys() and all(torch.equal(ours[k], theirs[k]) for k in ours)


def assert_same_run(run, other):
    assert [*map(untimed, read_metrics(run))] == [*map(untimed, read_metrics(other))]
    assert same_weights(run, other) and same_weights(run, other, "best")
    assert untimed(summary(run)) == untimed(summary(other))


def fitted(config):
    return with_kernels(build_network(config.resolved_model, spec_of(config.env)))


def random_actor(envs, experience):
    """For a test that acts at an ε of 1. Each environment has begun its first episode."""
    for index, env in enumerate(envs):
        experience.begin_episode(index, env.reset())
    return Actor(envs, None, 0)


def outputs_and_gradients(network, frames):
    outputs = network.outputs(frames)
    upstream = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(1))
    return [outputs, *torch.autograd.grad(outputs, list(network.parameters()), upstream)]


def uses_kernels(outputs):
    """Whether the kernels' convolutions made these outputs."""
    nodes = [outputs.grad_fn]
    for node in nodes:
        nodes += [earlier for earlier, _ in node.next_functions if earlier]
    return any("_Convolutions" in node.name() for node in nodes)


def wait_for(condition, seconds=180, pause=0.02):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)


def read_wandb(folder):
    """An offline run's records, through W&B's own reader."""
    (file,) = Path(folder).glob("run-*.wandb")
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", str(file)]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    return [json.loads(line) for line in lines]


def wandb_run(records):
    return next(record["run"] for record in records if record["type"] == "run")


def wandb_history(records):
    rows = (record["history"]["item"] for record in records if record["type"] == "history")
    return [{key: value for key, value in row.items() if not key.startswith("_")} for row in rows]


def results(folder):
    with Path(folder, "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def sweep_file(path="s.yaml", overrides=None, **keys):
    write_yaml("base.yaml", cartpole())
    return write_yaml(path, {"base": "base.yaml", "overrides": overrides or {}, **keys})


EDITS = {
    "activation": lambda net: net.torso.__setitem__(1, nn.Tanh()),
    "added layer": lambda net: net.torso.insert(2, nn.Softsign()),
    "padding": lambda net: vars(net.torso[2]).update(padding=(1, 1), dilation=(2, 2)),
    "forward": lambda net: setattr(net.torso[1], "forward", torch.sin),
    "hook": lambda net: net.torso[0].register_forward_hook(lambda _, __, out: -out),
    "hook on the scaling": lambda net: net.scaling.register_forward_pre_hook(lambda _, x: x[0] / 2),
    "hook in the head": lambda net: net.head.layers.hidden[0].register_forward_hook(
        lambda *_: None
    ),
    "parametrisation": lambda net: nn.utils.parametrizations.weight_norm(net.torso[0]),
    "frozen weight": lambda net: net.torso[0].weight.requires_grad_(False),
}
