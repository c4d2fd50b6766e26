"""summary.json, diverged.json, sources.json and sweep.json."""

from collections.abc import Callable
from typing import Any

from dqn_pl.config import Config
from dqn_pl.runs.migrations.configs import HIDDEN, secrets_to_variables, upgrade_config
from dqn_pl.support import secrets, trees

ConfigOfTrial = Callable[[dict[str, Any]], dict[str, Any]]  # empty if the trial has not begun


def upgrade_summary(summary: dict[str, Any], read_config: Callable[[], Config]) -> dict[str, Any]:
    for key, default in ("final_scores", []), ("final_cut_off", 0), ("findings", []):
        summary.setdefault(key, default)
    if "total_steps" not in summary:
        summary["total_steps"] = read_config().total_steps
        if "message" not in summary:  # it finished, and an extension may have raised the config's
            summary["total_steps"] = min(summary["total_steps"], summary["agent_steps"])
    if summary["format_version"] < 3:  # a score was the sum of the rewards that wrappers gave
        protocol = summary.get("protocol", {})
        if protocol.get("env", {}).get("wrappers", read_config().env.wrappers):
            summary["protocol"] = protocol | {"own_rewards": False}
    return summary


def upgrade_sources(record: dict[str, Any]) -> dict[str, Any]:
    """What an earlier format did not record is taken as the run next finds it."""
    if (origin := record.pop("origin", None)) and "inputs" not in record:
        record["inputs"] = {"its first weights": origin}
    empty: dict[str, Any] = {"files": {}, "registrations": {}, "own": {}, "inputs": {}}
    return empty | {"replaced": [], "release": None, "fingerprint": ""} | record


def upgrade_manifest(manifest: dict[str, Any], config_of: ConfigOfTrial) -> dict[str, Any]:
    if manifest["format_version"] >= 4:
        return manifest
    _restore_hidden(manifest, config_of)
    manifest["anchor_config"] = upgrade_config(manifest["anchor_config"])
    manifest.update(secrets_to_variables(manifest))
    for trial in manifest["trials"].values():  # format 1 wrote a grid's secrets into these
        trial |= secrets.hide({"variant": trial["variant"], "cause": trial.get("cause")})
    if manifest.get("search") and "searches" not in manifest:
        _from_one_search(manifest)
    return manifest


def _restore_hidden(manifest: dict[str, Any], config_of: ConfigOfTrial) -> None:
    """A digest stood for any argument named like a secret. The trials' configs have the values."""
    values: dict[str, str] = {}
    for trial in manifest["trials"].values():
        for key, shown in trees.leaves(trial["params"]):
            hidden = HIDDEN.fullmatch(str(shown))
            if not (hidden and hidden[1]) or shown in values:
                continue
            known = dict(trees.leaves(config_of(trial)))
            if key in known:
                values[shown] = str(known[key])

    def restored(text: str) -> str:
        return HIDDEN.sub(lambda found: values.get(found[0], found[0]), text)

    manifest.update(trees.replace(manifest, lambda it: type(it) is str, restored))


def _from_one_search(manifest: dict[str, Any]) -> None:
    """Up to format 3 a search had one cell, and only a trial's label named its candidate."""
    search, record = manifest["search"], manifest.pop("tuning", None) or {}
    log_keys = [key for key in manifest["varied"] if search.get(f"search.{key}.log")]
    manifest |= {"varied": [], "searches": {"": record | {"log_keys": log_keys}}}
    for trial in manifest["trials"].values():
        trial["candidate"] = int(trial["variant"].split()[1])
        if trial["seed"] not in search["seeds"] and trial["candidate"] == record.get("winner"):
            trial |= {"fresh": True, "params": {}, "variant": manifest["anchor_config"]["recipe"]}
