"""Puts an agent on the Hugging Face Hub, with a model card, its score and a video."""

import logging
import statistics
import tempfile
from pathlib import Path

from dqn_pl.agent.agent import Agent
from dqn_pl.agent.evaluate import Evaluation, evaluate
from dqn_pl.agent.load import load_agent
from dqn_pl.agent.record.game import record_game
from dqn_pl.agent.record.video import write_video
from dqn_pl.config import redaction
from dqn_pl.config.files import dump_yaml
from dqn_pl.config.identity import slug
from dqn_pl.runs import hub
from dqn_pl.runs.checkpoint import HEADER, read_checkpoint, weights_only, write_checkpoint
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError

log = logging.getLogger(__name__)

_VIDEO_SECONDS = 30


def model_card(agent: Agent, repo: str, result: Evaluation, needs_trust: bool) -> str:
    game = result.protocol.applied_to(agent.config.env).id
    score = f"{result.mean:.2f} +/- {statistics.pstdev(result.scores):.2f}"
    entry = {
        "task": {"type": "reinforcement-learning", "name": "reinforcement-learning"},
        "dataset": {"name": game, "type": game},
        "metrics": [
            {"type": "mean_reward", "name": "mean_reward", "value": score, "verified": False}
        ],
    }
    metadata = {
        "library_name": "dqn_pl",
        "tags": [game, "reinforcement-learning", "deep-reinforcement-learning"],
        "model-index": [{"name": "DQN", "results": [entry]}],
    }
    command = terminal.command("evaluate", hub.PREFIX + repo, *["--trust_code"] * needs_trust)
    code = "It names code that is not in this repository.\n\n" * needs_trust
    # Indented, so that whatever the user wrote stays text.
    details = f"Rules: {result.protocol}\n\n{dump_yaml(redaction.for_checkpoint(agent.config))}"
    indented = "".join(f"    {line}\n" for line in details.splitlines())
    return (
        f"---\n{dump_yaml(metadata)}---\n\n# A DQN agent for `{slug(game)}`\n\n"
        f"dqn_pl trained it for {agent.agent_steps:,} steps. Its mean score over"
        f" {terminal.plural(len(result.scores), 'episode')} is {score}, where the second figure is"
        f" the standard deviation.\n\n{code}    {command}\n\n## Settings\n\n{indented}"
    )


def push(source: str, repo: str, games: int | None, private: bool, trust_code: bool) -> str:
    """Returns the score. Only the agent's own layers leave the machine."""
    with hub.using_the_hub(repo):
        from huggingface_hub import CommitOperationAdd, HfApi
    checkpoint = read_checkpoint(hub.agent_file(source))
    agent = load_agent(source, trust_code=trust_code)
    with tempfile.TemporaryDirectory() as name:
        folder, result = Path(name), evaluate(agent, games=games)
        checkpoint[HEADER]["config"] = redaction.for_checkpoint(agent.config)
        write_checkpoint(folder / hub.AGENT, weights_only(checkpoint))
        (folder / "README.md").write_text(model_card(agent, repo, result, trust_code), "utf-8")
        try:
            write_video(record_game(agent, 0, _VIDEO_SECONDS), folder / "replay.mp4")
        except InputError as error:
            log.warning(f"There is no video: {error}")
        with hub.using_the_hub(repo):
            (api := HfApi()).create_repo(repo, private=private or None, exist_ok=True)
            if private and not api.model_info(repo).private:
                raise InputError(f"{repo} exists and is public, so --private cannot be honoured.")
            files = [CommitOperationAdd(path.name, path.read_bytes()) for path in folder.iterdir()]
            api.create_commit(
                repo, files, commit_message=f"Add the agent of step {agent.agent_steps}"
            )
    return terminal.number(result.mean)
