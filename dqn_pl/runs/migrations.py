"""Brings the checkpoints of earlier releases up to the present format, in memory."""

import re
from typing import Any

import torch
from lightning_utilities.core.apply_func import apply_to_collection

from dqn_pl.config import Config, identity
from dqn_pl.config.keys import validate
from dqn_pl.runs.storage import FORMAT_VERSION

HEADER = "dqn_pl"  # a checkpoint's key for its format version, config, spec and clock
EXPERIENCE = "DQNData"  # Lightning files a data module's state under its class name
_CONVOLUTIONS_AT = {"nips2013": (0, 2), "nature": (0, 2, 4), "dopamine": (1, 4, 7)}


def upgrade_checkpoint(checkpoint: dict[str, Any]) -> None:
    """In place, with the best agent inside it. One of the present format stays as it is."""
    header = checkpoint[HEADER]
    if header["format_version"] == FORMAT_VERSION:
        return
    if best := checkpoint.get("callbacks", {}).get("Evaluator", {}).get("best"):
        upgrade_checkpoint(best)
    if header["format_version"] == 1:
        _from_format_1(checkpoint)
    else:
        header.pop("callbacks", None)  # their digests hid secrets in another way
    _from_format_2(checkpoint)
    header["format_version"] = FORMAT_VERSION


def _from_format_1(checkpoint: dict[str, Any]) -> None:
    """It numbered a torso's convolutions alone, and kept callbacks' arguments, secrets and all."""
    header = checkpoint[HEADER]
    config = header.get("config", {})
    positions = _CONVOLUTIONS_AT.get(str(config.get("model", {}).get("network")))

    def renamed(name: str) -> str:
        name = re.sub(r"^(online|target)\.head\.", r"\1.head.layers.", name)
        if positions is None:  # the torso has no weights, or is the user's own
            return name
        return re.sub(r"\.torso\.layers\.(\d)", lambda at: f".torso.{positions[int(at[1])]}", name)

    checkpoint["state_dict"] = {renamed(k): w for k, w in checkpoint.get("state_dict", {}).items()}
    if "metrics_bytes" in header:
        header["callbacks"] = identity.callback_digests(validate(Config, config))
    config.get("trainer", {}).update(callbacks=[], logger=[])


def _from_format_2(checkpoint: dict[str, Any]) -> None:
    """It listed edits to the network, and kept weights in the C kernels' order in memory."""
    header = checkpoint[HEADER]
    edits = header.get("edited_layers", {})
    header["layers"] = {name: entry["class"] for name, entry in edits.items() if entry}
    repeatable = all(entry and "arguments" in entry for entry in edits.values())
    has_class = header.get("config", {}).get("model", {}).get("class_path")
    needs_class = (header.setdefault("hooked", False) and has_class) or not repeatable
    if not repeatable:
        del header["edited_layers"]
    header |= {
        "network": "class" if needs_class else "config",
        "own_policy": False,
        "wrappers": None,
    }
    for key in checkpoint.keys() & {"state_dict", "optimizer_states"}:
        checkpoint[key] = apply_to_collection(
            checkpoint[key], torch.Tensor, torch.Tensor.contiguous
        )
    if "generators" in header:
        header["logged"] = {"update": [], "steps": 0, "step": []}
    if metrics := checkpoint.get("callbacks", {}).get("TrainingMetrics"):
        metrics["counts"] = torch.full((4,), float(-(-metrics["updates"] // 10)))
    if "lanes" in (replay := checkpoint.get(EXPERIENCE, {}).get("replay", {})):
        replay |= {
            "accumulators": replay.pop("lanes"),
            "masks": replay.get("masks", {}),
            "extras": {},
        }


def repeat_edits(header: dict[str, Any], network: torch.nn.Module) -> None:
    """Format 2 listed the layers without weights, such as activations, that a user had put in."""
    for name, entry in header.get("edited_layers", {}).items():
        kind = getattr(torch.nn.modules, entry["class"])
        if not issubclass(kind, torch.nn.Module):
            raise TypeError(kind)
        network.set_submodule(name, kind(**entry["arguments"]))


def add_loss_parameters(checkpoint: dict[str, Any], module: Any) -> None:
    """Format 2 left a loss's own parameters, which now come last, out of the optimiser."""
    extra = [name for name, _ in module.named_parameters() if name.startswith("_loss.")]
    groups = [g for state in checkpoint.get("optimizer_states", []) for g in state["param_groups"]]
    count = len(list(module.trained_parameters()))
    if extra and len(groups) == 1 and len(groups[0]["params"]) == count - len(extra):
        groups[0]["params"] = list(range(count))
