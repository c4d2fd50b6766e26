"""Decides which runs are seeds of one variant, and names the variants."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from dqn_pl.report.collect import Entry, Study
from dqn_pl.runs.study import cell_key, cell_label

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def differing_keys(entries: Iterable[Entry]) -> list[str]:
    settings = [entry.settings for entry in entries]
    keys = dict.fromkeys(key for one in settings for key in one)
    first = settings[0] if settings else {}
    return [k for k in keys if any(one.get(k, ...) != first.get(k, ...) for one in settings)]


def name_variants(study: Study) -> None:
    """Afterwards a variant on a game is one experiment, in which each seed counts once."""
    readable = [entry for entry in study.entries if entry.config]
    _tell_code_apart(readable)
    if not study.manifest:
        _join_recipes([e for e in readable if e.config and not e.config.variant])
    by_name = grouped(readable, lambda entry: entry.variant)
    for namesakes in by_name.values():
        _tell_apart(namesakes)
    for repeats in grouped(readable, lambda e: (e.variant, e.game, e.seed)).values():
        _count_one(repeats)
    if study.manifest:
        for seeds in grouped(readable, lambda entry: (entry.variant, entry.game)).values():
            _keep_to_the_sweeps_budget(seeds)
    else:  # the plain recipe comes before what was added to it
        study.entries.sort(key=lambda entry: entry.variant not in by_name)


def _tell_code_apart(entries: list[Entry]) -> None:
    """Code counts where it is known to differ. A run that recorded less is not thereby another."""
    for alike in grouped(entries, lambda e: (e.game, cell_key(e.settings))).values():
        for key in {key for entry in alike for key in entry.made_from}:
            if len({entry.made_from.get(key) for entry in alike} - {None}) > 1:
                for entry in (entry for entry in alike if key in entry.made_from):
                    entry.settings[key] = entry.made_from[key]


def _join_recipes(entries: list[Entry]) -> None:
    """A recipe's name changes nothing learned. Names stay apart only where they share a seed."""
    for alike in grouped(entries, lambda e: cell_key(e.settings)).values():
        by_seed = grouped(alike, lambda entry: (entry.game, entry.seed)).values()
        if all(len({entry.variant for entry in runs}) == 1 for runs in by_seed):
            name = min((entry.variant for entry in alike), key=len)
            for entry in alike:
                entry.variant = name


def _tell_apart(namesakes: list[Entry]) -> None:
    """By the keys that differ on some game."""
    by_game = grouped(namesakes, lambda entry: entry.game).values()
    keys = dict.fromkeys(key for entries in by_game for key in differing_keys(entries))
    own = [{key: e.settings[key] for key in keys if key in e.settings} for e in namesakes]
    # A class's name says enough if all the runs that use it give it the same arguments.
    varied = {key for key in keys if len({repr(one[key]) for one in own if key in one}) > 1}
    needless = {key for key in keys.keys() - varied if ".init_args" in key}
    short, full = [_briefly(one, needless) for one in own], [cell_label(one) for one in own]
    labels = short if len(set(short)) == len(set(full)) else full
    for entry, params, label in zip(namesakes, own, labels, strict=True):
        entry.params = entry.params | params
        entry.variant += f": {label}" if label else ""


def _briefly(params: dict[str, Any], needless: set[str]) -> str:
    """A user's class by its path alone, and its arguments by their own names."""
    return ", ".join(
        str(value)
        if key.endswith(".class_path")
        else cell_label({key.rpartition(".init_args.")[2]: value})
        for key, value in params.items()
        if key not in needless and (value is not None or not key.endswith(".class_path"))
    )


def _count_one(repeats: list[Entry]) -> None:
    """A copy of a run, or the same run with a smaller budget, is not another seed."""
    kept = max(repeats, key=lambda e: (e.final_score is not None, e.agent_steps))
    for entry in repeats:
        if entry is not kept:
            entry.left_out = f"it is the same experiment and seed as {kept.path}, which counts"


def _keep_to_the_sweeps_budget(seeds: list[Entry]) -> None:
    """Once a seed has finished a raised budget, the others' earlier scores count in no mean."""
    if any(entry.state == "finished" for entry in seeds):
        for entry in (e for e in seeds if e.is_extended and e.state != "diverged"):
            entry.earlier_score, entry.final_score, entry.best_score = entry.final_score, None, None
