"""Export an agent as an ONNX model, or as a checkpoint to hand on."""

import argparse

from dqn_pl.cli import arguments
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import large_imports, require_extra

_FORMATS = "onnx", "ckpt"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument(
        "--out", type=arguments.path, metavar="FILE", required=True, help=".onnx or .ckpt"
    )
    parser.add_argument("--format", choices=_FORMATS, help="default: by the name of the file")
    parser.add_argument("--half", action="store_true", help="for .ckpt: weights of 16 bits")


def run(args: argparse.Namespace) -> None:
    arguments.check_output(
        args.out, [f".{name}" for name in ([args.format] if args.format else _FORMATS)]
    )
    if is_onnx := args.out.suffix.lower() == ".onnx":
        require_extra("onnx", "onnx", "onnxscript")
        if args.half:
            raise InputError("--half is for a .ckpt file.")
    with large_imports():
        from dqn_pl.agent.export import export_onnx, instructions
        from dqn_pl.agent.load import agent_of, write_portable
        from dqn_pl.runs.checkpoint import read_checkpoint
        from dqn_pl.runs.hub import agent_file

    checkpoint = read_checkpoint(path := agent_file(args.run))
    agent = agent_of(checkpoint, path, args.trust_code)
    if not is_onnx:
        if args.out.resolve() == path.resolve():
            raise InputError(f"{args.out} is the agent's own file. Choose another.")
        write_portable(agent, checkpoint, args.out, args.half)
        terminal.say(f"Wrote {args.out}, of {terminal.size(args.out.stat().st_size)}.")
        return
    export_onnx(agent, args.out)
    shape = "x".join(map(str, ("N", *agent.observation_shape)))
    names = agent.action_meanings
    actions = ", ".join(names) if len(names) <= 18 else f"{names[0]} to {names[-1]}"
    terminal.say(
        f"Wrote {args.out}: observations {shape} ({agent.spec.dtype}) in, Q-values of the actions"
        f" {actions} out.\n{instructions(agent)}"
    )
