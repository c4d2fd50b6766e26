"""Dotted keys: flattening, finding and checking them, and the code that they name."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from dqn_pl.config.schema import Config
from dqn_pl.config.values import Section
from dqn_pl.support import secrets, trees
from dqn_pl.support.errors import InputError, suggestion

SectionT = TypeVar("SectionT", bound=Section)

# What lies under these keys belongs to the user's class, and is passed on as it was written.
OWN_ARGUMENTS = ("init_args", "kwargs")
# Keys of Stable-Baselines3 and CleanRL that look nothing like ours.
_OUR_NAMES = {
    "buffer_size": "replay.capacity",
    "learning_rate": "optimizer.lr",
    "learning_starts": "replay.warmup_steps",
    "train_freq": "replay.update_every_steps",
    "target_update_interval": "model.target_sync_steps",
    "exploration_fraction": "epsilon.anneal_steps, which counts steps",
    "net_arch": "model.mlp_hidden",
}


def as_tree(config: Config) -> dict[str, Any]:
    """Nested keys with plain values. Unlike pydantic's JSON mode, it leaves number keys alone."""
    tree: dict[str, Any] = config.model_dump()
    tree["epsilon"]["points"] = [list(point) for point in config.epsilon.points]
    return tree


def for_checkpoint(config: Config) -> dict[str, Any]:
    """Without what an agent does not need: callbacks, loggers and the folder."""
    tree = as_tree(config)
    trainer = {key: tree["trainer"][key] for key in ("accelerator", "devices", "precision")}
    one_command = {"allow_code_change": False, "trust_code": False}
    return tree | one_command | {"run_dir": None, "trainer": trainer}


def for_agent(config: Config) -> dict[str, Any]:
    """For an agent that is handed on: also without the paths and the team behind its training."""
    tree = for_checkpoint(config)
    tree |= {"init_from": None, "branch_from": None, "wandb": {}}
    tree["replay"] |= {"dataset": None, "offline": False}
    return tree


def named_code(keys: dict[str, Any]) -> list[str]:
    """The classes, and the modules of environments, that these keys would have imported."""
    named = []
    for key, value in trees.leaves(keys):
        is_environment = key.endswith("env.id") and ":" in str(value)
        # eval.env holds its wrappers as they were typed, so one may be a bare path.
        is_wrapper = key.rstrip("0123456789.").endswith("env.wrappers")
        if value and (key.endswith("class_path") or is_environment or is_wrapper):
            named.append(str(value))
    return list(dict.fromkeys(named))


def require_trust(code: list[str], trusted: bool) -> None:
    if code and not trusted:
        raise InputError(
            f"It names code to import ({', '.join(code)}). If you trust it, pass --trust_code, or"
            " trust_code=True in Python."
        )


def is_literal_secret(key: str, value: Any) -> bool:
    parts = key.split(".")
    start = next((at + 1 for at, part in enumerate(parts) if part in OWN_ARGUMENTS), None)
    return start is not None and secrets.is_secret(".".join(parts[start:]), value)


def refuse_mistyped_text(key: str, value: Any) -> None:
    """A secret must be written ${env:NAME}, and no other ${...} is filled in."""
    for name, leaf in trees.leaves(value, key):
        if is_literal_secret(name, leaf):
            raise InputError(
                f"{name} looks like a secret, and a config is stored and shared. Put it in an"
                " environment variable, and write ${env:NAME} here."
            )
        is_argument = not set(OWN_ARGUMENTS).isdisjoint(name.split("."))
        if "${" in (secrets.VARIABLE.sub("", str(leaf)) if is_argument else str(leaf)):
            raise InputError(
                f"{name}: ${{...}} is not filled in here, so write the value itself. The one"
                " exception is ${env:NAME}, which is for init_args and env.kwargs."
            )


def flatten(
    tree: Mapping[str, Any], prefix: str = "", leaf_keys: Iterable[str] = ()
) -> dict[str, Any]:
    """Turns nested keys into dotted ones. A mapping that has one of `leaf_keys` stays whole."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping) and value and value.keys().isdisjoint(leaf_keys):
            flat |= flatten(value, f"{prefix}{key}.", leaf_keys)
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def lookup(tree: Any, key: str) -> Any:
    """The value at a dotted key, in which a number may be an index into a list."""
    for part in key.split("."):
        if isinstance(tree, list):
            tree = tree[int(part)] if part.isdecimal() else tree[-1][part]
        else:
            tree = tree[part]
    return tree


def fields(section: type[Section] = Config, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from fields(type(field.default), f"{prefix}{name}.")
        elif field.exclude_if is None:  # the others are for stored runs alone
            yield f"{prefix}{name}", field


def validate(section: type[SectionT], tree: Any) -> SectionT:
    """The checked section, or an InputError that names the first bad key."""
    try:
        return section.model_validate(tree)
    except ValidationError as invalid:
        problems = invalid.errors()
    # A value that may be a name or a class gets an error from each; the deeper one says more.
    rivals = [p for p in problems if p["loc"][:2] == problems[0]["loc"][:2]]
    problem = max(rivals, key=lambda p: len(p["loc"]))
    key = ".".join(
        str(p) for p in problem["loc"] if not re.match(r"ClassSpec$|Range$|.*\[", str(p))
    )
    known = [name for name, _ in fields(section)]
    reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if problem["type"] == "extra_forbidden":
        key = next(iter(flatten({key: problem["input"]})))
        last = key.rpartition(".")[2]
        meant = _OUR_NAMES.get(last) or " or ".join(k for k in known if k.endswith(f".{last}"))
        hint = f" Did you mean {meant}?" if meant else suggestion(key, known)
        raise InputError(f"Unknown key {key[:100]}.{hint}")
    if problem["type"] == "missing":
        raise InputError(f"The key {key} is missing.")
    if problem["type"] == "model_type":
        reason = "should be a section of keys"
    elif not key or any(name.startswith(f"{key}.") for name in known):
        raise InputError(f"{reason}.")  # a check over a whole section names the keys itself
    # A list, a mapping or an argument of the user's own may hold a secret.
    if isinstance(problem["input"], list | dict) or set(OWN_ARGUMENTS) & set(problem["loc"]):
        raise InputError(f"{key}: {reason}.")
    raise InputError(f"{key}: {reason} (got {repr(problem['input'])[:60]}).")
