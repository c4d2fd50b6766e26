"""The key `recipe` loads nothing, so it must not pass one agent off as another."""

from collections.abc import Sequence

from dqn_pl.config.files import read_yaml, shipped
from dqn_pl.config.keys import as_tree, flatten, validate
from dqn_pl.config.layers import Assignment, apply, is_saved_whole, read_layer
from dqn_pl.config.schema import Config
from dqn_pl.support.errors import InputError

# Someone who believed that the recipe was loaded would not repeat its value for one of these keys,
_DEFINING = ("env.", "model.", "replay.")
# but might well for these.
_EVERYDAY = ("env.id", "replay.capacity", "replay.warmup_steps")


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
    if is_file or (label in shipped("configs") and not _is_rebuilt(config, given)):
        raise InputError(
            f"recipe is only a label, and loads nothing. Use --config {label[:100]}, or base in a"
            " sweep. If you meant a label, choose one that names no recipe or file."
        )


def _is_rebuilt(config: Config, given: set[str]) -> bool:
    """Whether the user set something that marks the named recipe, or it would add nothing."""
    layer = read_layer(read_yaml(shipped("configs")[config.recipe]))
    layer = [each for each in layer if each.path[0] != "per_game"]
    recipe = validate(Config, apply(layer))
    ours, theirs, defaults = (flatten(as_tree(one)) for one in (config, recipe, Config()))
    return all(
        ours.get(each.key) == theirs.get(each.key) for each in layer if each.key not in given
    ) or any(
        ours.get(key) == theirs.get(key) != defaults.get(key)
        for key in given
        if key.startswith(_DEFINING) and key not in _EVERYDAY
    )
