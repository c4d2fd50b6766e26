"""The key `recipe` loads nothing, so it must not pass one agent off as another."""

from collections.abc import Mapping, Sequence

from dqn_pl.config.files import read_yaml, shipped
from dqn_pl.config.keys import as_tree, flatten, validate
from dqn_pl.config.layers import Assignment, apply, is_saved_whole, read_layer
from dqn_pl.config.schema import Config
from dqn_pl.support.errors import InputError

_AGENT_SECTIONS = ("model", "optimizer", "replay")


def check_label(config: Config, loaded: Sequence[str], own: Sequence[list[Assignment]]) -> None:
    """Refuses a recipe's name on a run that neither loads that recipe nor rebuilds it by hand.

    `loaded` are the names of the merged files, and `own` are the layers that the user wrote.
    """
    label = config.recipe
    naming = [layer for layer in own if any(each.path == ("recipe",) for each in layer)]
    if label in loaded or not naming or is_saved_whole(naming[-1]):
        return
    given = {each.key for layer in own if not is_saved_whole(layer) for each in layer}
    is_file = label.endswith((".yaml", ".yml", ".json"))
    if is_file or (label in shipped("configs") and not _resembles(config, given)):
        raise InputError(
            f"recipe is only a label, and would load nothing from {label[:100]}. Give that to"
            " --config, or to a sweep's base. Or choose another label."
        )


def _resembles(config: Config, given: set[str]) -> bool:
    """Whether the user gave the agent one of the recipe's values, or the recipe would add none."""
    agreement = _agreement(config)
    return all(agrees for key, agrees in agreement.items() if key not in given) or any(
        agreement.get(key) for key in given if key.startswith(_AGENT_SECTIONS)
    )


def _agreement(config: Config) -> Mapping[str, bool]:
    """For each key of the recipe that the config is named after, whether it has that value."""
    layer = read_layer(read_yaml(shipped("configs")[config.recipe]))
    layer = [each for each in layer if each.path[0] != "per_game"]
    ours, theirs = (flatten(as_tree(one)) for one in (config, validate(Config, apply(layer))))
    return {each.key: ours.get(each.key) == theirs.get(each.key) for each in layer}
