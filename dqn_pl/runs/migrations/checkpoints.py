"""Checkpoints. Each function takes one from its format to the next, in place."""

import re
from typing import Any

import torch

from dqn_pl.config import Config, identity
from dqn_pl.config.keys import as_tree
from dqn_pl.runs.migrations import configs
from dqn_pl.runs.migrations.wrappers import upgrade_wrappers
from dqn_pl.runs.storage import FORMAT_VERSION
from dqn_pl.support import secrets, trees

Checkpoint = dict[str, Any]
HEADER = "dqn_pl"  # a checkpoint's key for its format version, config, spec and clock
EXPERIENCE = "DQNData"  # Lightning files a data module's state under its class name
UNNAMED = "?"  # in place of a class path: code built the agent, and the file does not say which
_CONVOLUTIONS_AT = {"nips2013": (0, 2), "nature": (0, 2, 4), "dopamine": (1, 4, 7)}


def upgrade_checkpoint(checkpoint: Checkpoint, of_its_run: Config | None = None) -> None:
    """With the best agent inside it. Its run's config holds what older checkpoints left out."""
    header = checkpoint[HEADER]
    version = header["format_version"]
    if version == FORMAT_VERSION:
        return
    if best := checkpoint.get("callbacks", {}).get("Evaluator", {}).get("best"):
        upgrade_checkpoint(best, of_its_run)
    if version < 2:
        _from_format_1(checkpoint)
    if version < 3:
        _from_format_2(checkpoint)
    _from_format_3(checkpoint)
    upgrade_wrappers(checkpoint)
    _restore_hidden(checkpoint, of_its_run)
    checkpoint[HEADER]["format_version"] = FORMAT_VERSION


def _from_format_1(checkpoint: Checkpoint) -> None:
    """It numbered a torso's convolutions alone, and kept callbacks' arguments, secrets and all."""
    config = checkpoint[HEADER]["config"]
    positions = _CONVOLUTIONS_AT.get(str(config["model"]["network"]))

    def renamed(name: str) -> str:
        name = re.sub(r"^(online|target)\.head\.", r"\1.head.layers.", name)
        if positions is None:  # the torso has no weights, or is the user's own
            return name
        return re.sub(r"\.torso\.layers\.(\d)", lambda at: f".torso.{positions[int(at[1])]}", name)

    checkpoint["state_dict"] = {renamed(k): w for k, w in checkpoint["state_dict"].items()}
    config["trainer"].update(callbacks=[], logger=[])


def _from_format_2(checkpoint: Checkpoint) -> None:
    """It listed edits to the network, and kept weights in the kernels' order in memory."""
    header = checkpoint[HEADER]
    edits = header.get("edited_layers", {}).values()
    repeatable = all(entry and "arguments" in entry for entry in edits)
    has_hooks = header.get("hooked") and header["config"]["model"].get("class_path")
    if not repeatable:
        del header["edited_layers"]
    header["network"] = "config" if repeatable and not has_hooks else "class"
    header |= {"own_policy": False, "wrappers": None}
    for key in checkpoint.keys() & {"state_dict", "optimizer_states"}:
        checkpoint[key] = trees.replace(checkpoint[key], torch.is_tensor, torch.Tensor.contiguous)
    if "generators" in header:
        header["logged"] = {"update": [], "steps": 0, "step": []}
    if "lanes" in (replay := checkpoint.get(EXPERIENCE, {}).get("replay", {})):
        replay["accumulators"] = replay.pop("lanes")
        replay |= {"masks": replay.get("masks", {}), "extras": {}}


def _from_format_3(checkpoint: Checkpoint) -> None:
    """It compared layers to tell whose network it was, and stored experience as tensors."""
    header = checkpoint[HEADER]
    origin, named = header.pop("network"), header["config"]["model"].get("class_path")
    if origin == "changed":
        header["built_by"] = UNNAMED
    elif origin == "class" or header["own_policy"]:
        header["built_by"] = named or UNNAMED
    else:
        header["built_by"] = None
    if "logged" in header:
        header["logged"]["unrecorded"] = {}
    if metrics := checkpoint.get("callbacks", {}).get("TrainingMetrics"):
        # Its sums were of every 10th or 50th update, so the means of this interval begin anew.
        metrics |= {"for_the_row": {}, "waiting": {}, "since_last_check": {}, "measured_at": 0}
        metrics |= {"states": None, "dormant_share": 0.0, "first_q": None, "reward_range": (0, 0)}
    for optimizer in checkpoint.get("optimizer_states", []):
        for group in optimizer["param_groups"]:
            if "decay" in group:  # RMSProp's, which had no weight decay
                group.setdefault("weight_decay", 0.0)
    if EXPERIENCE in checkpoint:
        experience = checkpoint[EXPERIENCE]
        checkpoint[EXPERIENCE] = trees.replace(experience, torch.is_tensor, torch.Tensor.numpy)
        if "ring" in (replay := checkpoint[EXPERIENCE]["replay"]):
            # A step added up to three frames for each environment.
            replay.setdefault("widest_gap", 3 * len(replay["accumulators"]))


def _restore_hidden(checkpoint: Checkpoint, of_its_run: Config | None) -> None:
    """Older checkpoints hid any argument that might be a secret, and only named callbacks."""
    header = checkpoint[HEADER]
    known = dict(trees.leaves(as_tree(of_its_run))) if of_its_run else {}

    def in_the_config(key: str, value: Any) -> Any:
        return known.get(key, value) if configs.HIDDEN.fullmatch(str(value)) else value

    def in_a_state(text: str) -> str:
        return configs.HIDDEN.sub(lambda it: str(secrets.fill(known.get(it[1], it[0]))), text)

    header["config"] = configs.upgrade_stored(trees.map_leaves(in_the_config, header["config"]))
    if "generators" in header:
        header["callbacks"] = identity.learning_callbacks(of_its_run) if of_its_run else []
    for key in checkpoint.keys() - {HEADER, EXPERIENCE, "state_dict"}:
        checkpoint[key] = trees.replace(checkpoint[key], lambda it: type(it) is str, in_a_state)


def repeat_edits(header: dict[str, Any], network: torch.nn.Module) -> None:
    """Format 2 listed the layers without weights, such as activations, that a user had put in."""
    for name, entry in header.get("edited_layers", {}).items():
        kind = getattr(torch.nn.modules, entry["class"])
        if not issubclass(kind, torch.nn.Module):
            raise TypeError(kind)
        network.set_submodule(name, kind(**entry["arguments"]))


def add_loss_parameters(checkpoint: Checkpoint, module: Any) -> None:
    """Format 2 left a loss's own parameters, which now come last, out of the optimiser."""
    extra = [name for name, _ in module.named_parameters() if name.startswith("_loss.")]
    groups = [g for state in checkpoint.get("optimizer_states", []) for g in state["param_groups"]]
    count = len(list(module.trained_parameters()))
    if extra and len(groups) == 1 and len(groups[0]["params"]) == count - len(extra):
        groups[0]["params"] = list(range(count))
