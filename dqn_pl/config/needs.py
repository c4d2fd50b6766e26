"""Keys that do nothing unless others switch them on. Setting one of those is refused."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from dqn_pl.config.keys import as_tree
from dqn_pl.config.layers import Layer
from dqn_pl.config.schema import Config
from dqn_pl.support.errors import InputError

# What an offline run's clock is set to.
OFFLINE = {"env.num_envs": 1, "replay.warmup_steps": 0, "replay.update_every_steps": 1}


class Need(NamedTuple):
    keys: str
    switches: str
    in_words: str = ""  # what the switches must be, unless that is simply on
    is_met: Callable[..., Any] = bool


def _one_of(keys: str, switch: str, *values: str) -> Need:
    return Need(keys, switch, f"{switch} {' or '.join(values)}", lambda value: value in values)


_NEEDS = [
    Need("stack_padding", "env.frame_stack", "env.frame_stack above 1", lambda stack: stack > 1),
    _one_of("mlp_hidden", "model.network", "mlp", "auto"),
    _one_of("atoms value_min value_max", "model.head", "categorical", "hl_gauss"),
    _one_of("quantiles quantile_huber_threshold", "model.head", "quantile", "implicit_quantile"),
    _one_of("cosines", "model.head", "implicit_quantile"),
    Need(
        "loss",
        "model.head model.loss",
        "model.head scalar: the other heads have losses of their own",
        lambda head, loss: head == "scalar" or loss != "squared",
    ),
    Need("memory_width", "model.memory"),
    Need("munchausen_temperature munchausen_scale munchausen_floor", "model.munchausen"),
    Need("munchausen_online", "model.munchausen"),
    Need("dueling_shares_hidden", "model.dueling"),
    Need("noisy_sigma", "model.noisy"),
    Need(
        "target_sync_steps",
        "model.target_network model.target_tau",
        "model.target_network, and no model.target_tau",
        lambda has_target, tau: has_target and not tau,
    ),
    _one_of("rmsprop_decay rmsprop_eps", "optimizer.name", "rmsprop"),
    _one_of("rmsprop_centered rmsprop_initial_square", "optimizer.name", "rmsprop"),
    _one_of("adam_eps", "optimizer.name", "adam"),
    Need(
        "weight_decay",
        "optimizer.name",
        "optimizer.name rmsprop or adam; a class takes optimizer.init_args.weight_decay",
        lambda name: name in ("rmsprop", "adam"),
    ),
    Need("lr_end_factor", "optimizer.lr_anneal_steps"),
    Need("capacity", "replay.enabled replay.rollout_steps", "replay.enabled", lambda *on: any(on)),
    Need("prioritized sampler", "replay.enabled"),
    Need(
        "priority priority_exponent importance_start importance_anneal_steps",
        "replay.prioritized replay.enabled",
        "replay.prioritized, and replay.enabled",
        operator.and_,
    ),
    Need("allow_other_env", "replay.dataset"),
    Need("burn_in_steps", "replay.sequence_steps"),
    Need("trace_decay", "replay.rollout_steps"),
    Need(
        "warmup_steps update_every_steps env.num_envs epsilon.schedule epsilon.start epsilon.end"
        " epsilon.anneal_steps epsilon.decay_per_step epsilon.points",
        "replay.offline",
        "an agent that acts, and replay.offline is set",
        operator.not_,
    ),
    _one_of("start end", "epsilon.schedule", "linear", "exponential"),
    _one_of("anneal_steps", "epsilon.schedule", "linear"),
    _one_of("decay_per_step", "epsilon.schedule", "exponential"),
]


def _value(config: Config, key: str) -> Any:
    if key in ("model.value_min", "model.value_max"):  # null and its meaning are one value
        return getattr(config.resolved_model, key.removeprefix("model."))
    return operator.attrgetter(key)(config)


def _unused(config: Config) -> Iterator[tuple[str, Need]]:
    for need in _NEEDS:
        if not need.is_met(*(_value(config, switch) for switch in need.switches.split())):
            section = need.switches.partition(".")[0]
            for name in need.keys.split():
                yield (name if "." in name else f"{section}.{name}"), need


def unused_keys(config: Config) -> set[str]:
    return {key for key, _ in _unused(config)}


def in_effect(config: Config) -> dict[str, Any]:
    """The config as it is printed and stored: nested keys, less those that do nothing."""
    tree = as_tree(config)
    for key in unused_keys(config) - OFFLINE.keys():
        section, name = key.split(".")
        del tree[section][name]
    return tree


def refuse_unused(config: Config, layers: Sequence[Layer]) -> None:
    """`layers` are what the user wrote, in order. A later one may switch a whole part off."""
    last_set = {
        ".".join(map(str, a.path[:2])): at for at, layer in enumerate(layers) for a in layer
    }
    for key, need in _unused(config):
        switched_at = max(last_set.get(switch, -1) for switch in need.switches.split())
        if key not in last_set or last_set[key] < switched_at:
            continue
        if _value(config, key) not in (_value(Config(), key), OFFLINE.get(key)):
            raise InputError(f"{key} needs {need.in_words or need.switches}. Leave it out.")
