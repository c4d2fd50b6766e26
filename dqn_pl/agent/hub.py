"""Puts an agent on the Hugging Face Hub, with a model card, its score and a video."""

import logging
import re
import statistics
import tempfile
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Any

from dqn_pl.agent.agent import Agent
from dqn_pl.agent.evaluate import Evaluation, evaluate
from dqn_pl.agent.load import agent_of, write_portable
from dqn_pl.agent.record.game import record_game
from dqn_pl.agent.record.video import write_video
from dqn_pl.algorithm.rebuilding import code_to_play
from dqn_pl.config.files import dump_yaml
from dqn_pl.config.identity import slug
from dqn_pl.config.needs import in_effect
from dqn_pl.runs import hub
from dqn_pl.runs.checkpoint import Checkpoint, config_of, read_checkpoint
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError

log = logging.getLogger(__name__)

_CARD, _VIDEO, _VIDEO_SECONDS = "README.md", "replay.mp4", 30
_SHOWN = "seed", "total_steps", "env", "model", "optimizer", "replay", "epsilon"
_BEGIN, _END = "<!-- dqn_pl: each push replaces this part -->", "<!-- dqn_pl: end -->"


def _model_card(agent: Agent, sent: Checkpoint, repo: str, result: Evaluation, old: str) -> str:
    """The old card, with our part of its metadata and of its text replaced."""
    from huggingface_hub import ModelCard

    config = config_of(sent)
    game = result.protocol.applied_to(agent.config.env).id
    score = (
        f"{terminal.number(result.mean)} +/- {terminal.number(statistics.pstdev(result.scores))}"
    )
    entry = {
        "task": {"type": "reinforcement-learning", "name": "reinforcement-learning"},
        # The Hub takes no colon in a type or a tag.
        "dataset": {"name": game, "type": (tag := re.sub(r"[^-.\w]", "-", game, flags=re.ASCII))},
        "metrics": [
            {"type": "mean_reward", "name": "mean_reward", "value": score, "verified": False}
        ],
    }
    card = ModelCard(old if old.lstrip().startswith("---") else f"---\n{{}}\n---\n{old}")
    metadata = card.data.to_dict()  # type: ignore[no-untyped-call]
    tags = [*metadata.get("tags", []), tag, "reinforcement-learning", "deep-reinforcement-learning"]
    theirs = [model for model in metadata.get("model-index", []) if model["name"] != "DQN"]
    metadata |= {"library_name": "dqn_pl", "tags": list(dict.fromkeys(tags))}
    metadata["model-index"] = [{"name": "DQN", "results": [entry]}, *theirs]

    words, about_code = ["evaluate", hub.PREFIX + repo], ""
    if code_to_play(sent):
        words.append("--trust_code")
        about_code = "It names code that is not in this repository.\n\n"
    rules = replace(result.protocol, env=config.eval.env)
    settings = {name: keys for name, keys in in_effect(config).items() if name in _SHOWN}
    # Indented, so that whatever the user wrote stays text.
    details = textwrap.indent(f"Rules: {rules}\n\n{dump_yaml(settings)}", "    ")
    ours = (
        f"{_BEGIN}\n\n# A DQN agent for `{slug(game)}`\n\n"
        f"dqn_pl trained it for {agent.agent_steps:,} steps. Its mean score over"
        f" {terminal.plural(len(result.scores), 'episode')} is {score}, where the second figure is"
        f" the standard deviation.\n\n{about_code}    {terminal.command(*words)}\n\n"
        f"## Settings\n\n{details}\n{_END}"
    )
    text = card.text.replace("\r\n", "\n")
    found = re.search(f"^{_BEGIN}$.*?^{_END}$", text, re.DOTALL | re.MULTILINE)
    text = text.replace(found[0], ours) if found else f"\n{ours}\n{text}"
    return f"---\n{dump_yaml(metadata)}---\n{text}"


def _look_at(api: Any, repo: str, private: bool | None) -> tuple[Any, set[str], str]:
    """What the Hub says of the repository, its files and its card. Refuses another's work."""
    from huggingface_hub.errors import RepositoryNotFoundError

    try:
        about = api.model_info(repo)
    except RepositoryNotFoundError:
        return None, set(), ""
    if private is not None and private != about.private:
        kind = "private" if about.private else "public"
        raise InputError(f"{repo} exists and is {kind}. Change that on the Hub, or drop the flag.")
    names, card = {file.rfilename for file in about.siblings or []}, ""
    if _CARD in names:
        card = Path(api.hf_hub_download(repo, _CARD, revision=about.sha)).read_text("utf-8")
    is_ours = _BEGIN in card or "library_name: dqn_pl" in card
    if (taken := names & {hub.AGENT, _VIDEO}) and not is_ours:
        raise InputError(f"{repo} has a {min(taken)} that dqn_pl did not push. Choose another.")
    return about, names, card


def _check_card(api: Any, card: str) -> None:
    """The client would ask only once the repository has been made."""
    from huggingface_hub import get_session

    question = {"content": card, "repoType": "model"}
    answer = get_session().post(f"{api.endpoint}/api/validate-yaml", json=question)
    if answer.status_code == 400:
        raise InputError(f"The Hub refuses the model card: {' '.join(answer.text.split())[:300]}")


def push(
    source: str, repo: str, games: int | None, private: bool | None, trust_code: bool
) -> tuple[float, bool]:
    """Returns the score, and whether the repository is private. None makes a new one so."""
    with hub.using_the_hub(repo):
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        checkpoint = read_checkpoint(path := hub.agent_file(source))
        agent = agent_of(checkpoint, path, trust_code)
        with hub.using_the_hub(repo):
            about, names, old_card = _look_at(api := HfApi(), repo, private)
        result = evaluate(agent, games=games)
        write_portable(agent, checkpoint, folder / hub.AGENT)
        try:
            write_video(record_game(agent, 0, _VIDEO_SECONDS), folder / _VIDEO)
        except InputError as error:
            log.warning(f"There is no video: {error}")
        files = {path.name: path.read_bytes() for path in folder.iterdir()}
        sent = read_checkpoint(folder / hub.AGENT)

    with hub.using_the_hub(repo):
        card = _model_card(agent, sent, repo, result, old_card)
        _check_card(api, card)
        files[_CARD] = card.encode()
        changes: list[Any] = [CommitOperationAdd(name, content) for name, content in files.items()]
        if _VIDEO in names - files.keys():  # it shows an earlier agent
            changes.append(CommitOperationDelete(_VIDEO))
        if about is None:
            api.create_repo(repo, private=private is not False)
        message = f"Add the agent of step {agent.agent_steps}"
        # If the card was edited meanwhile, the Hub refuses this and nothing is lost.
        api.create_commit(repo, changes, commit_message=message, parent_commit=about and about.sha)
    return result.mean, about.private if about else private is not False
