"""What a run needs of the machine, and what the machine has."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import psutil
import torch
from torch import nn

from dqn_pl.algorithm.play_at_random import sample_frames
from dqn_pl.config import Config
from dqn_pl.config.values import ClassSpec
from dqn_pl.datasets.reading import Dataset, spec_of_run
from dqn_pl.envs.spec import Spec
from dqn_pl.networks import build_network
from dqn_pl.replay.buffer import estimate_transition_bytes
from dqn_pl.runs.folder import RunFolder
from dqn_pl.support import seeds, terminal
from dqn_pl.support.errors import InputError

_SHRINK = "Use a smaller network or replay.batch_size."
_SAMPLED_FRAMES = 200
_MARGIN = 1.5  # a skilled agent meets busier screens than random play does
_WORKING_MEMORY = 300e6  # for updates, evaluation and W&B, beyond what is already loaded
_EMULATOR_PROCESS_MEMORY = 40e6
_CGROUP_ROOT, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def transition_bytes(config: Config) -> float:
    """Estimated from some frames, with a margin."""
    frames, has_masks = sample_frames(config, 0, _SAMPLED_FRAMES)
    mask_bytes = spec_of_run(config).num_actions / 8 if has_masks else 0
    return (estimate_transition_bytes(frames) + mask_bytes) * _MARGIN


def state_bytes(config: Config) -> int:
    """The memory's state, which replay keeps for each step. A user's class counts as an LSTM."""
    if config.model.memory is None:
        return 0
    floats_a_unit = 1 if config.model.memory == "gru" else 2
    return 4 * floats_a_unit * config.model.memory_width


def transitions_held(config: Config) -> int:
    if config.replay.offline and config.replay.dataset:
        return Dataset(config).steps
    return config.replay.transitions_held(config.env.num_envs)


def checkpoint_bytes(network: nn.Module) -> int:
    """The online, target and best weights, the optimiser's two averages, and best.ckpt."""
    return 6 * sum(weight.nbytes for weight in network.parameters())


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _cgroup_rooms() -> list[int]:
    """What each enclosing container or job still allows, under cgroup v1 or v2."""
    rooms = []
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        limit, used = (
            ("memory.limit_in_bytes", "total_rss") if controllers else ("memory.max", "anon")
        )
        group = Path(name.lstrip("/"))
        for folder in (_CGROUP_ROOT / controllers / part for part in (group, *group.parents)):
            with contextlib.suppress(OSError, ValueError, KeyError):  # absent, or "max"
                usage = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                rooms.append(int((folder / limit).read_text()) - int(usage[used]))
    return rooms


def free_memory() -> float:
    rooms = [psutil.virtual_memory().available, *_cgroup_rooms()]
    process = psutil.Process()
    if hasattr(process, "rlimit") and (address_space := process.rlimit(psutil.RLIMIT_AS)[0]) >= 0:
        rooms.append(address_space - process.memory_info().vms)
    return max(0, min(rooms))


def free_disk(path: Path) -> int:
    path = path.absolute()
    return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free


@contextlib.contextmanager
def naming_a_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        is_of_memory = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if is_of_memory or "allocate memory" in str(error):  # the CPU's has no class of its own
            raise InputError(f"There is not enough memory. {_SHRINK}") from error
        raise


def check_network_fits(config: Config, spec: Spec) -> None:
    """Before it is built, since a system that promises more memory than it has would kill us."""
    if isinstance(config.model.network, ClassSpec) or isinstance(config.model.memory, ClassSpec):
        return
    sizes: list[int] = []  # of what one observation becomes on its way
    with torch.device("meta"), seeds.forked():
        network = build_network(config.resolved_model, spec)
        for layer in network.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                layer.register_forward_hook(lambda _, __, outputs: sizes.append(outputs.nbytes))
        observation = torch.zeros(1, *spec.observation_shape)
        network.step(observation, torch.zeros(1, getattr(network.memory, "state_width", 0)))
    replay = config.replay
    samples = replay.batch_size * (replay.window_length if replay.sequence_steps else 1)
    batch = samples * observation.nbytes // 2
    if config.trainer.accelerator == "cpu" or not torch.cuda.device_count():
        batch += samples * 2 * sum(sizes)  # the activations and their gradients
    if (needed := checkpoint_bytes(network) + batch) > (free := free_memory()):
        raise InputError(
            f"The network and a batch need about {terminal.size(needed)} of memory, and"
            f" {terminal.size(free)} is free. {_SHRINK}"
        )


def check_replay_fits(
    config: Config, run: RunFolder, network: nn.Module, emulator_processes: int
) -> float:
    """Returns the bytes that a full replay may take."""
    each = transition_bytes(config) + state_bytes(config)
    needed = each * (held := transitions_held(config))
    already_saved = sum(path.stat().st_size for path in run.replay.glob("*"))
    memory, disk = free_memory(), free_disk(run.path) + already_saved
    emulators = emulator_processes * _EMULATOR_PROCESS_MEMORY
    # A small replay is wholly rewritten by a save, beside the old one; of a large one, a part.
    for where, free, room in (
        ("memory", memory, memory - _WORKING_MEMORY - emulators),
        ("disk", disk, disk - 2 * checkpoint_bytes(network) - min(needed, 500e6, disk / 2)),
    ):
        if needed > room:
            fits = int(float(f"{max(0.0, 0.9 * room / each):.1e}"))  # two digits, and some to spare
            # A run that has begun cannot change its capacity.
            can_shrink = fits >= config.replay.batch_size and not (
                run.last.exists() or config.replay.offline
            )
            what, advice = f"replay.capacity {held:,}", f"Use --replay.capacity {fits} or less."
            if config.replay.offline:
                what = f"The dataset of {held:,} steps"
            elif config.replay.rollout_steps:
                what, advice = f"A rollout of {held:,} steps", f"Make it {fits:,} or less."
            raise InputError(
                f"{what} needs about {terminal.size(needed)} of {where}, beside the run's other"
                f" needs, and {terminal.size(free)} is free."
                f" {advice if can_shrink else 'Free some first.'}"
            )
    return needed
