"""Export an agent: observations in, Q-values out."""

import argparse

from dqn_pl.cli import arguments
from dqn_pl.support import terminal
from dqn_pl.support.imports import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("--format", choices=["onnx"], default="onnx")
    parser.add_argument("--out", type=arguments.path, metavar="FILE", required=True, help=".onnx")


def run(args: argparse.Namespace) -> None:
    arguments.check_output(args.out, (".onnx",))
    require_extra("onnx", "onnx", "onnxscript")
    from dqn_pl.agent.export import export_onnx, instructions
    from dqn_pl.agent.load import load_agent

    agent = load_agent(args.run, trust_code=args.trust_code)
    export_onnx(agent, args.out)
    shape = "x".join(map(str, ("N", *agent.observation_shape)))
    names = agent.action_meanings
    actions = ", ".join(names) if len(names) <= 18 else f"{names[0]} to {names[-1]}"
    terminal.say(
        f"Wrote {args.out}: observations {shape} ({agent.spec.dtype}) in, Q-values of the actions"
        f" {actions} out.\n{instructions(agent)}"
    )
