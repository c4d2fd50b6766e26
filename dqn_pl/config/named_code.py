"""The code that a stored config names, which is imported only if the user trusts it."""

from dqn_pl.config.environment import varied
from dqn_pl.config.schema import Config
from dqn_pl.config.values import ClassSpec
from dqn_pl.support.errors import InputError


def require_trust(config: Config, trusted: bool, with_module: bool, with_loss: bool) -> None:
    """For building the network and the environment, and also the module or the loss if asked."""
    model = config.model
    parts = [model.network, model.memory, model.loss if with_loss else None]
    named = [part.class_path for part in parts if isinstance(part, ClassSpec)]
    named += [model.class_path] if with_module and model.class_path else []
    named += dict.fromkeys(
        [*config.env.named_code, *varied(config.env, config.eval.env).named_code]
    )
    if named and not trusted:
        raise InputError(
            f"It names code to import ({', '.join(named)}). If you trust it, pass --trust_code,"
            " or trust_code=True in Python."
        )
