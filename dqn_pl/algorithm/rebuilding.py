"""From a checkpoint to the policy that it played by."""

from dqn_pl.algorithm.policy import Policy
from dqn_pl.config.keys import named_code, require_trust
from dqn_pl.envs.spec import Spec
from dqn_pl.networks import build_network, with_kernels
from dqn_pl.runs.checkpoint import HEADER, Checkpoint, builder_of, config_of, online_weights
from dqn_pl.runs.migrations.checkpoints import repeat_edits
from dqn_pl.support import seeds


def code_to_play(checkpoint: Checkpoint) -> list[str]:
    """What playing its agent imports, and so needs the user's trust."""
    keys = config_of(checkpoint).model_dump(include={"env", "eval", "model"})
    if class_path := checkpoint[HEADER]["built_by"]:
        keys["model"]["class_path"] = class_path
    else:
        keys["model"] = {name: keys["model"][name] for name in ("network", "memory")}
    return named_code(keys)


def rebuild_policy(checkpoint: Checkpoint, trust_code: bool) -> Policy:
    """The subclass that trained an agent builds it again. Any other needs only its config."""
    header, config, class_path = checkpoint[HEADER], config_of(checkpoint), builder_of(checkpoint)
    require_trust(code_to_play(checkpoint), trust_code)
    if class_path:
        from dqn_pl.algorithm.module import DQNModule  # Lightning takes seconds to import

        return DQNModule.named_by(class_path).build_for(checkpoint, config).become_agent(checkpoint)
    with seeds.forked():
        network = build_network(config.resolved_model, Spec(**header["spec"]))
    repeat_edits(header, network)
    network.load_state_dict(online_weights(checkpoint))
    return Policy(with_kernels(network))
