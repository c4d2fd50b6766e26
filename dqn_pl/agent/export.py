"""An agent as one ONNX file."""

import json
import re
import warnings
from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.wrappers.utils import RunningMeanStd
from torch import Tensor, nn

from dqn_pl.agent.agent import Agent
from dqn_pl.agent.load import portable_config
from dqn_pl.agent.protocols import Protocol
from dqn_pl.config.games import is_atari
from dqn_pl.envs import stored_spaces
from dqn_pl.envs.observations import Encoder
from dqn_pl.envs.wrappers import short_name
from dqn_pl.runs import storage
from dqn_pl.support.errors import RunError
from dqn_pl.support.terminal import errors_only

_FLAT = "the observation as gymnasium.spaces.flatten gives it"
_FRAMES = {
    "nature2015": "the grey screen (on Atari, the maximum of the last two frames), resized to"
    " 84x84 by OpenCV's INTER_AREA",
    "nips2013": "rows 18 to 101 of the grey screen, once resized to 110x84 by OpenCV's INTER_AREA",
    "none": "the 128 bytes of RAM",
}
# These change no observation, so a normalisation beneath them is still the last step.
_BLIND = ("TimeLimit", "NormalizeReward", "ClipReward", "RecordEpisodeStatistics")
_NORMALISER = "NormalizeObservation 1"  # the outermost


def _normalisation(agent: Agent) -> tuple[np.ndarray, np.ndarray] | None:
    """The mean and deviation of a NormalizeObservation that the model can apply itself."""
    env, spec = agent.config.env, agent.spec
    seeing = [one for one in env.wrappers if short_name(one.class_path) not in _BLIND]
    is_last = seeing and re.fullmatch(r"gymnasium\..*\bNormalizeObservation", seeing[-1].class_path)
    statistics = agent.wrapper_states.get(_NORMALISER, {}).get("obs_rms")
    pads_with_zeros = spec.frame_stack > 1 and env.stack_padding == "zeros"
    if not (is_last and statistics) or spec.is_image or pads_with_zeros:
        return None
    both = statistics.mean, np.sqrt(statistics.var + seeing[-1].init_args.get("epsilon", 1e-8))
    mean, deviation = (np.tile(np.float32(part).ravel(), spec.frame_stack) for part in both)
    return mean, deviation


class _Exported(nn.Module):
    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.network, found = agent.network, _normalisation(agent)
        self.normalisation = found and [*map(torch.from_numpy, found)]

    def forward(self, observations: Tensor, state: Tensor | None = None) -> Any:
        if self.normalisation:
            observations = (observations - self.normalisation[0]) / self.normalisation[1]
        if state is None:
            return self.network(observations)
        return self.network.step(observations, state)


def instructions(agent: Agent) -> str:
    """All that lies between the environment and the model."""
    spec, env = agent.spec, agent.config.env
    sentences = []
    wrappers, learned = [one.class_path for one in env.wrappers], list(agent.wrapper_states)
    if _normalisation(agent) is not None:
        del wrappers[max(at for at, path in enumerate(wrappers) if path.endswith("Observation"))]
        learned.remove(_NORMALISER)
        sentences.append("Leave out the last NormalizeObservation: the model holds its statistics.")
    if wrappers:
        sentences.append(
            f"Wrap the environment in {', then '.join(wrappers)}, with the arguments in the"
            " metadata `preprocessing`."
        )
    if learned:
        sentences.append(
            f"Give {' and '.join(learned)} (numbered from the outermost) the attributes in the"
            " metadata `wrappers`, frozen."
        )
    if spec.observation_space:
        done = env.model_copy(update={"preprocessing": "none"}) if is_atari(env.id) else env
        frame = Encoder(stored_spaces.loads(spec.observation_space), done).layout
    else:
        frame = _FRAMES[env.preprocessing] if is_atari(env.id) or spec.is_image else _FLAT
    if is_atari(env.id) and env.wrappers:
        sentences.append(f"The wrappers are given {_FRAMES[env.preprocessing]}.")
    sentences.append(f"Each input is {frame}. Do not scale it: the model does.")
    if spec.frame_stack > 1:
        padding = "zeros" if env.stack_padding == "zeros" else "copies of the first"
        sentences.append(
            f"The last {spec.frame_stack} are joined along the first axis, oldest first. When an"
            f" episode starts, {padding} fill the stack."
        )
    if (memory := agent.network.memory) is not None:
        sentences.append(
            f"Give `state` as {memory.state_width} zeros when an episode starts, and then each"
            " `next_state`."
        )
    choice = "Take the action with the highest value"
    if env.action_mask and not is_atari(env.id):
        choice += " of those in the action mask, if there is one"
    if env.frame_skip > 1:
        choice += f", and repeat it for {env.frame_skip} frames"
    sentences.append(f"{choice}.")
    rules = replace(Protocol.of(agent.config, 1), env={})  # those keys may be local paths
    sentences.append(f"It is scored under these rules: {rules}.")
    if agent.has_own_policy:
        sentences.append("The agent acts by its module's own policy, and this is only its network.")
    return " ".join(sentences)


def _as_json(value: Any) -> Any:
    """What a wrapper has learned may hold arrays, running means, and keys of any kind."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, dict | RunningMeanStd):
        items = value.items() if isinstance(value, dict) else vars(value).items()
        return {str(key): _as_json(item) for key, item in items}
    return [*map(_as_json, value)] if isinstance(value, list | tuple | set | deque) else value


def export_onnx(agent: Agent, path: Path) -> None:
    """Scaling and centring are inside the graph; the metadata says how to make its input."""
    dtype = getattr(torch, agent.spec.dtype)
    inputs = {"observations": torch.zeros(2, *agent.observation_shape, dtype=dtype)}
    if (memory := agent.network.memory) is not None:
        inputs["state"] = torch.zeros(2, memory.state_width)
    batch = torch.export.Dim("batch")
    with errors_only("torch.onnx", "onnxscript", "onnx_ir"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            program = torch.onnx.export(
                _Exported(agent).eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=["q_values", "next_state"][: len(inputs)],
                dynamic_shapes=[{0: batch}] * len(inputs),
                dynamo=True,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            reason = str(error.__cause__ or error).partition("\n")[0]
            raise RunError(f"torch cannot export this network: {reason}") from error
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    metadata = {
        "format_version": storage.FORMAT_VERSION,
        "agent_steps": agent.agent_steps,
        "action_meanings": agent.action_meanings,
        "first_action": agent.spec.first_action,
        "input": {
            "shape": agent.observation_shape,
            "dtype": agent.spec.dtype,
            "description": instructions(agent),
            "parts": [{"name": part.name, "shape": part.shape} for part in agent.spec.parts],
            "observation_space": json.loads(agent.spec.observation_space or "null"),
        },
        "preprocessing": portable_config(agent)["env"],
        "wrappers": _as_json(agent.wrapper_states),
    }
    for key, value in metadata.items():
        model.metadata_props.add(key=key, value=json.dumps(value, default=str))
    with storage.atomic_file(path) as file:
        file.write(model.SerializeToString())
