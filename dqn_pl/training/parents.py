"""Starting from another run's weights: `init_from`, and the checks that a branch shares with it.

The parent is only read, and only as data. `runs.inheritance` gives a child its parent's keys.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
import xxhash

from dqn_pl import envs
from dqn_pl.algorithm.module import DQNModule
from dqn_pl.config import Config, identity
from dqn_pl.datasets import files
from dqn_pl.envs.spec import Spec
from dqn_pl.runs.checkpoint import HEADER, Checkpoint, config_of, online_weights, read_checkpoint
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.hub import agent_file
from dqn_pl.runs.inheritance import NETWORK_KEYS
from dqn_pl.support.errors import InputError, RunError

log = logging.getLogger(__name__)

# Weights of the same shapes would mean something else under other values of these.
_MEANING_OF_OUTPUTS = ("model.head", "model.value_min", "model.value_max")


@contextmanager
def reading_parent(key: str, path: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{key}: {path} is damaged, or is not a dqn_pl checkpoint.") from error


def check_weights_fit(parent: Checkpoint, module: DQNModule) -> None:
    old, new = Spec(**parent[HEADER]["spec"]), module.spec
    if old.num_actions != new.num_actions:
        raise InputError(
            f"its agent has {old.num_actions} actions, and {module.config.env.id} has"
            f" {new.num_actions}. On Atari, env.full_action_space gives every game the same 18."
        )
    if old.observation_shape != new.observation_shape:
        raise InputError(
            f"its observations have shape {old.observation_shape}, and this run's"
            f" {new.observation_shape}."
        )
    changes = identity.changes(config_of(parent), module.config)
    saved, own = (
        {name: list(weight.shape) for name, weight in weights.items()}
        for weights in (online_weights(parent), module.online.state_dict())
    )
    causes = [changes[key] for key in _MEANING_OF_OUTPUTS if key in changes]
    if mismatches := identity.differences(saved, own):
        causes = [changes[key] for key in changes if _shapes_the_network(key)] or mismatches
    if causes:
        raise InputError(f"its network is not this run's: {'; '.join(causes[:6])}.")
    if (builder := parent[HEADER]["built_by"]) and not module.config.model.class_path:
        log.warning(
            f"The parent's agent was built by its own class ({builder}), and this run names none."
            " If that class changed the network, give it as model.class_path."
        )


def _shapes_the_network(key: str) -> bool:
    section, _, name = key.partition(".")
    return section == "model" and name.partition(".")[0] in (*NETWORK_KEYS, "class_path")


def _weights_digest(path: Path) -> str:
    digest = xxhash.xxh3_64()
    for weight in online_weights(read_checkpoint(path)).values():
        digest.update(weight.flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def present_inputs(*configs: Config) -> dict[str, str]:
    """A digest of each parent's weights and of each dataset that can still be read."""
    inputs = {}
    for branch, init, data in {(c.branch_from, c.init_from, c.replay.dataset) for c in configs}:
        with suppress(RunError, KeyError):
            if branch:
                inputs[f"branch_from {branch}"] = _weights_digest(RunFolder(branch).last)
            elif init:
                inputs[f"init_from {init}"] = _weights_digest(agent_file(init))
        with suppress(InputError):
            if data:
                inputs[f"replay.dataset {data}"] = files.digest(data)
    return inputs


def load_initial_weights(module: DQNModule, source: str) -> None:
    """Gives both networks, and any layers in common, an agent's weights."""
    with reading_parent("init_from", source):
        parent = read_checkpoint(agent_file(source))
        check_weights_fit(parent, module)
        module.inherited_wrappers = parent[HEADER]["wrappers"] or {}
        if module.inherited_wrappers and module.config.needs_environment:
            envs.check_wrapper_states(module.config.env, module.inherited_wrappers)
    module.match_stored_network(parent[HEADER])
    for network in filter(None, (module.online, module.target)):
        network.load_state_dict(online_weights(parent))
    own, saved = module.state_dict(), parent["state_dict"].items()
    others = {k: w for k, w in saved if k in own and own[k].shape == w.shape}
    module.load_state_dict({k: w for k, w in others.items() if not k.startswith("target.")}, False)
