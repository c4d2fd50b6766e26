"""Checkpoint files, and the replay files beside last.ckpt.

Replay's arrays go to files named by the hash of their content, and last.ckpt lists them. Frames
that an earlier save wrote are not written again, and renaming last.ckpt commits everything at once.
"""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from lightning_utilities.core.apply_func import apply_to_collection

from dqn_pl.config import identity
from dqn_pl.runs import storage
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.migrations import EXPERIENCE as EXPERIENCE
from dqn_pl.runs.migrations import HEADER as HEADER
from dqn_pl.runs.migrations import upgrade_checkpoint
from dqn_pl.support.errors import InputError

MAKE_IT_IN_A_MODULE = "Make such changes in a DQNModule, and give that as model.class_path."
_FOR_RESUMING = {  # in a checkpoint or in its header
    *("generators", "logged", "metrics_bytes", "platform", "callbacks"),
    *("loops", "optimizer_states", "lr_schedulers", EXPERIENCE),
}


def write_checkpoint(path: Path, checkpoint: dict[str, Any]) -> None:
    # Through memory, because torch reports a full disk as an internal error. Replay is not in here.
    content = io.BytesIO()
    try:
        torch.save(checkpoint, content)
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


def read_checkpoint(path: Path) -> dict[str, Any]:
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
    if not isinstance(checkpoint, dict) or HEADER not in checkpoint:
        raise InputError(f"{path} is not a dqn_pl checkpoint.")
    storage.check_version(checkpoint[HEADER], path)
    upgrade_checkpoint(checkpoint)
    return checkpoint


def online_weights(checkpoint: dict[str, Any]) -> dict[str, torch.Tensor]:
    weights = checkpoint["state_dict"].items()
    return {name.removeprefix("online."): w for name, w in weights if name.startswith("online.")}


def check_rebuildable(header: dict[str, Any], has_class: bool) -> None:
    if header["network"] == "changed" or (header["network"] == "class" and not has_class):
        raise InputError(
            f"Its layers were changed by code that it does not name. {MAKE_IT_IN_A_MODULE}"
        )


def weights_only(save: dict[str, Any]) -> dict[str, Any]:
    """The agent of a last.ckpt, in the form of a best.ckpt."""
    header = {key: value for key, value in save[HEADER].items() if key not in _FOR_RESUMING}
    if header["own_policy"]:  # it may use anything that its module saved
        return {k: v for k, v in save.items() if k not in _FOR_RESUMING} | {HEADER: header}
    weights = {k: w for k, w in save["state_dict"].items() if not k.startswith("target.")}
    kept = {key: save[key] for key in ("pytorch-lightning_version", "epoch", "global_step")}
    return kept | {"state_dict": weights, HEADER: header}


def save_run(run: RunFolder, checkpoint: dict[str, Any]) -> None:
    """Writes last.ckpt and its replay. If that fails, the previous save is as it was."""
    needed: set[Path] = set()

    def to_file(tensor: torch.Tensor) -> dict[str, Any]:
        array = tensor.numpy()
        name = xxhash.xxh3_128_hexdigest(array.data)
        path = run.replay / name
        if not path.exists():
            with storage.atomic_file(path) as file:
                file.write(array.data)
        needed.add(path)
        return {"file": name, "dtype": array.dtype.str, "shape": list(array.shape)}

    experience = checkpoint[EXPERIENCE]
    replay = apply_to_collection(experience["replay"], torch.Tensor, to_file)
    write_checkpoint(run.last, checkpoint | {EXPERIENCE: experience | {"replay": replay}})
    for path in set(run.replay.glob("*")) - needed:
        path.unlink()


def load_run(run: RunFolder) -> dict[str, Any]:
    """last.ckpt with its replay, every byte verified."""
    checkpoint = read_checkpoint(run.last)
    if "metrics_bytes" not in checkpoint[HEADER]:
        raise InputError(f"{run.last} holds weights only, so training cannot resume from it.")
    if not run.replay.exists():
        raise InputError(
            f"{run.path} cannot go on without its replay: {run.replay} was deleted"
            " (checkpoint.keep_replay: false does that when a run finishes)."
        )
    if "callbacks" not in checkpoint[HEADER]:
        checkpoint[HEADER]["callbacks"] = identity.callback_digests(run.read_config())
    experience = checkpoint[EXPERIENCE]
    experience["replay"] = _from_files(experience["replay"], run.replay)
    return checkpoint


def _from_files(state: Any, folder: Path) -> Any:
    if not isinstance(state, dict):
        return state
    if "file" not in state:
        return {key: _from_files(value, folder) for key, value in state.items()}
    path = folder / Path(state["file"]).name
    try:
        content = np.fromfile(path, np.uint8)
    except OSError as error:
        raise InputError(f"Cannot read the replay file {path}: {error.strerror}.") from error
    if xxhash.xxh3_128_hexdigest(content.data) != path.name:
        raise InputError(f"The replay file {path} is damaged.")
    return torch.from_numpy(np.frombuffer(content.data, state["dtype"]).reshape(state["shape"]))
