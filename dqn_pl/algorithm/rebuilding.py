"""From a checkpoint to the policy that it played by. The class that trained it builds it again."""

from typing import Any

from dqn_pl.algorithm.policy import Policy
from dqn_pl.config import Config
from dqn_pl.config.keys import validate
from dqn_pl.config.named_code import require_trust
from dqn_pl.envs.spec import Spec
from dqn_pl.networks import build_network
from dqn_pl.runs.checkpoint import HEADER, MAKE_IT_IN_A_MODULE, check_rebuildable, online_weights
from dqn_pl.runs.migrations import repeat_edits
from dqn_pl.support import seeds


def restore_policy(checkpoint: dict[str, Any], trust_code: bool) -> tuple[Policy, str | None]:
    """The policy; or, if its code is not at hand, the network's own and why that must not act."""
    header = checkpoint[HEADER]
    config = validate(Config, header["config"])
    named = config.model.class_path
    check_rebuildable(header, has_class=bool(named))
    by_its_class = header["network"] == "class" or bool(
        header["own_policy"] and named and trust_code
    )
    require_trust(config, trust_code, with_module=by_its_class, with_loss=by_its_class)
    with seeds.forked():
        if by_its_class:
            from dqn_pl.algorithm.module import build_module  # Lightning takes seconds to import

            return build_module(config).become_agent(checkpoint), None
        network = build_network(config.resolved_model, Spec(**header["spec"]))
    repeat_edits(header, network)
    network.load_state_dict(online_weights(checkpoint))
    if not header["own_policy"]:
        return Policy(network), None
    if not named:
        return Policy(network), f"It acts by code that it does not name. {MAKE_IT_IN_A_MODULE}"
    return Policy(network), (
        f"It acts by the code of {named}. If you trust that, pass --trust_code, or"
        " trust_code=True in Python."
    )
