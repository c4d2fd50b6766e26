"""A variant is one experiment at one budget, named by the keys that tell it from its namesakes."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from dqn_pl.config import Config
from dqn_pl.config.keys import flatten
from dqn_pl.report.quantities import in_words
from dqn_pl.runs.study import cell_key, cell_label

_OUR_KEYS = flatten(Config().model_dump()).keys()


def differing_keys(settings: Iterable[dict[str, Any]]) -> list[str]:
    """A run lacks one of our keys where it does nothing, which is no difference.

    To lack a key of the user's own, such as a callback's argument, is one.
    """
    every = list(settings)

    def differs(key: str) -> bool:
        first, *others = values = [one[key] for one in every if key in one]
        is_lacking = len(values) < len(every) and key not in _OUR_KEYS
        return is_lacking or any(other != first for other in others)

    return [key for key in dict.fromkeys(key for one in every for key in one) if differs(key)]


def name_variants(runs: pd.DataFrame) -> pd.DataFrame:
    """Afterwards the runs of a variant on a game are its seeds, and each counts once."""
    runs = runs.copy()
    for settings, budget in zip(runs.settings, runs.budget, strict=True):
        settings["total_steps"] = budget
    known = runs[runs.is_compared & runs.config.notna()]
    _tell_code_apart(known)

    # A recipe's name changes nothing that is learned, so an experiment takes its shortest.
    unnamed = known.loc[[not (run.study or run.config.variant) for run in known.itertuples()]]
    for _, alike in unnamed.groupby(unnamed.settings.map(cell_key)):
        runs.loc[alike.index, ["variant", "label"]] = min(alike.variant, key=len)

    runs["family"] = runs.study.where(runs.study != "", runs.label)
    apart = _keys_that_tell_apart(runs)
    runs["params"] = [params | keys for params, keys in zip(runs.params, apart, strict=True)]
    runs["variant"] += [f": {cell_label(keys)}" if keys else "" for keys in apart]
    runs["label"] += [f": {in_words(keys)}" if keys else "" for keys in apart]
    _name_their_sweeps(runs)
    _count_each_seed_once(runs)
    return runs


def _tell_code_apart(runs: pd.DataFrame) -> None:
    """Code counts where it is known to differ. A run that recorded less is not thereby another."""
    for _, alike in runs.groupby(["study", "game", runs.settings.map(cell_key)]):
        parts = [part for made_from in alike.made_from for part in made_from.items()]
        changed = {name for name, digest in parts if digest != dict(parts)[name]}
        for settings, made_from in zip(alike.settings, alike.made_from, strict=True):
            settings.update({name: made_from[name] for name in made_from if name in changed})


def _keys_that_tell_apart(runs: pd.DataFrame) -> list[dict[str, Any]]:
    """For each run, its values of the keys in which its namesakes differ on some game."""
    keys: dict[tuple[str, str], list[str]] = {}
    known = runs[runs.is_compared & runs.config.notna()]
    for (study, label, *_), seeds in known.groupby(["study", "label", "variant", "game"]).settings:
        keys.setdefault((study, label), []).extend(differing_keys(seeds))
    return [
        {
            key.replace(".init_args.", "."): run.settings[key]
            for key in keys.get((run.study, run.label), [])
            if key in run.settings and (run.settings[key] or not key.endswith("class_path"))
        }
        for run in runs.itertuples()
    ]


def _name_their_sweeps(runs: pd.DataFrame) -> None:
    """Names begin with their sweep's wherever a reader could not tell which it is."""
    compared = runs[runs.is_compared]
    studies = [compared.groupby(name).study.nunique() for name in ("label", "variant")]
    shared = {name for counts in studies for name in counts.index[counts > 1]}
    # A sweep of one agent has its own name for a label.
    cells = runs.study.ne("") & (runs.label.ne(runs.study) | runs.label.isin(shared))
    if runs.study[cells].nunique() > 1 or shared:
        runs.loc[cells, "label"] = runs.study + ": " + runs.label
        runs.loc[runs.study.ne(""), "variant"] = runs.study + ": " + runs.variant


def _count_each_seed_once(runs: pd.DataFrame) -> None:
    """A copy of a run is not another seed. The one with a score and the most steps counts."""
    compared = runs[runs.is_compared].assign(is_scored=runs.final_score.notna())
    ranked = compared.sort_values(["is_scored", "agent_steps"], ascending=False)
    repeats = ranked.groupby(["variant", "game", "seed"], sort=False)
    for index, path in repeats.path.transform("first")[repeats.cumcount() > 0].items():
        runs.loc[index, "is_compared"] = False
        runs.loc[index, "remark"] = (
            f"left out, because it is the same experiment and seed as {path}, which counts"
        )
