"""Checkpoint files, and the replay files beside last.ckpt.

Replay's arrays go to files named by the hash of their content, and last.ckpt lists them. Frames
that an earlier save wrote are not written again, and renaming last.ckpt commits everything at once.
"""

import copy
import io
import pickle
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash

from dqn_pl.config import Config
from dqn_pl.config.keys import validate
from dqn_pl.runs import storage
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.migrations.checkpoints import EXPERIENCE as EXPERIENCE
from dqn_pl.runs.migrations.checkpoints import HEADER as HEADER
from dqn_pl.runs.migrations.checkpoints import UNNAMED, upgrade_checkpoint
from dqn_pl.runs.migrations.checkpoints import Checkpoint as Checkpoint
from dqn_pl.support import plain_data, secrets, trees
from dqn_pl.support.errors import InputError

_FOR_RESUMING = {  # in a checkpoint or in its header
    *("generators", "logged", "metrics_bytes", "platform", "callbacks"),
    *("loops", "optimizer_states", "lr_schedulers", EXPERIENCE),
}


# What a checkpoint holds


def config_of(checkpoint: Checkpoint) -> Config:
    """Only a save that can be resumed has callbacks: those that change what is learned."""
    keys, callbacks = checkpoint[HEADER]["config"], checkpoint[HEADER].get("callbacks", [])
    return validate(Config, keys | {"trainer": keys["trainer"] | {"callbacks": callbacks}})


def builder_of(checkpoint: Checkpoint) -> str | None:
    """The subclass of DQNModule that builds its agent, or None if its config is enough."""
    class_path: str | None = checkpoint[HEADER]["built_by"]
    if class_path == UNNAMED:
        raise InputError(
            "Its agent was changed by code that it does not name. Make such changes in a"
            " DQNModule, and give that as model.class_path."
        )
    return class_path


def online_weights(checkpoint: Checkpoint) -> dict[str, torch.Tensor]:
    weights = checkpoint["state_dict"].items()
    return {name.removeprefix("online."): w for name, w in weights if name.startswith("online.")}


def weights_only(save: Checkpoint) -> Checkpoint:
    """The agent of a last.ckpt, in the form of a best.ckpt."""
    header = {key: value for key, value in save[HEADER].items() if key not in _FOR_RESUMING}
    if header["own_policy"]:  # it may use anything that its module saved
        return {k: v for k, v in save.items() if k not in _FOR_RESUMING} | {HEADER: header}
    weights = {k: w for k, w in save["state_dict"].items() if not k.startswith("target.")}
    kept = {key: save[key] for key in ("pytorch-lightning_version", "epoch", "global_step")}
    return kept | {"state_dict": weights, HEADER: header}


# Between memory and a file


def packed(checkpoint: Checkpoint) -> Checkpoint:
    """As a file holds it: plain data, without the values of the config's variables."""
    return _hidden(plain_data.encode(checkpoint))


def _hidden(checkpoint: Checkpoint) -> Checkpoint:
    """The config and the weights' names hold no secret, and must stay as they are."""
    header, weights = checkpoint[HEADER], copy.copy(checkpoint["state_dict"])
    weights.update({name: secrets.hide(state) for name, state in weights.items()})  # extra states
    hidden: Checkpoint = secrets.hide(checkpoint) | {"state_dict": weights}
    hidden[HEADER] = header | {"wrappers": secrets.hide(header["wrappers"])}
    if best := checkpoint.get("callbacks", {}).get("Evaluator", {}).get("best"):
        hidden["callbacks"]["Evaluator"]["best"] = _hidden(best)
    return hidden


def unpacked(checkpoint: Any, path: Path) -> Checkpoint:
    """Undoes `packed`, and brings an older checkpoint up to the present format."""
    if not isinstance(checkpoint, dict) or HEADER not in checkpoint:
        raise InputError(f"{path} is not a dqn_pl checkpoint.")
    storage.check_version(checkpoint[HEADER], path)
    try:
        opened: Checkpoint = plain_data.decode(secrets.reveal(checkpoint))
        if opened[HEADER]["format_version"] < storage.FORMAT_VERSION:
            upgrade_checkpoint(opened, _config_of_its_run(path))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or is not a dqn_pl checkpoint.") from error
    return opened


def _config_of_its_run(path: Path) -> Config | None:
    for run in map(RunFolder, path.absolute().parents[1:3]):
        if run.marker.exists():
            with suppress(InputError):
                return run.read_config()
    return None


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    # Through memory, because torch reports a full disk as an internal error. Replay is not in here.
    content = io.BytesIO()
    try:
        torch.save(packed(checkpoint), content)
        content.seek(0)
        unloadable = ", ".join(torch.serialization.get_unsafe_globals_in_checkpoint(content))
    except (pickle.PickleError, AttributeError, TypeError) as error:
        unloadable = f"an object that cannot be pickled ({error})"
    if unloadable:
        raise InputError(
            f"Cannot save {path}: the state of a callback or module holds {unloadable}."
            " Checkpoints load without running code, so have its state_dict return only tensors,"
            " NumPy values, numbers, text, lists and dicts."
        )
    with storage.atomic_file(path) as file:
        file.write(content.getbuffer())


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with path.open("rb") as file:  # one handle, since a live run may replace the file
            if zipfile.ZipFile(file).testzip():  # torch does not verify its own checksums
                raise ValueError("a checksum fails")
            file.seek(0)
            checkpoint = torch.load(file, map_location="cpu", weights_only=True)
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:
        raise InputError(f"{path} is damaged, or is not a dqn_pl checkpoint.") from error
    return unpacked(checkpoint, path)


# A run's last save


def save_run(run: RunFolder, checkpoint: Checkpoint) -> None:
    """Writes last.ckpt and its replay. If that fails, the previous save is as it was."""
    needed: set[Path] = set()

    def to_file(array: np.ndarray) -> dict[str, Any]:
        content = array.reshape(-1).view(np.uint8).data
        path = run.replay / xxhash.xxh3_128_hexdigest(content)
        if not path.exists():
            with storage.atomic_file(path) as file:
                file.write(content)
        needed.add(path)
        dtype = np.lib.format.dtype_to_descr(array.dtype)
        return {"file": path.name, "dtype": dtype, "shape": list(array.shape)}

    with storage.writing(run.replay):
        run.replay.mkdir(parents=True, exist_ok=True)
    experience = plain_data.decode(checkpoint[EXPERIENCE])
    experience["replay"] = trees.replace(experience["replay"], _is_array, to_file)
    write_checkpoint(run.last, checkpoint | {EXPERIENCE: experience})
    for path in set(run.replay.glob("*")) - needed:
        path.unlink()


def load_run(run: RunFolder) -> Checkpoint:
    """last.ckpt with its replay, every byte verified."""

    def from_file(entry: dict[str, Any]) -> np.ndarray:
        path = run.replay / Path(entry["file"]).name
        with storage.reading(path):
            content = np.fromfile(path, np.uint8)
        if xxhash.xxh3_128_hexdigest(content.data) != path.name:
            raise InputError(f"The replay file {path} is damaged.")
        return content.view(np.lib.format.descr_to_dtype(entry["dtype"])).reshape(entry["shape"])

    checkpoint = read_checkpoint(run.last)
    if "metrics_bytes" not in checkpoint[HEADER]:
        raise InputError(f"{run.last} holds weights only, so training cannot resume from it.")
    if not run.replay.exists():
        raise InputError(
            f"{run.path} cannot go on without its replay: {run.replay} was deleted"
            " (checkpoint.keep_replay: false does that when a run finishes)."
        )
    experience = checkpoint[EXPERIENCE]
    experience["replay"] = trees.replace(experience["replay"], _is_file_entry, from_file)
    return checkpoint


def _is_array(part: Any) -> bool:
    return type(part) is np.ndarray and not part.dtype.hasobject


def _is_file_entry(part: Any) -> bool:
    return type(part) is dict and part.keys() == {"file", "dtype", "shape"}
