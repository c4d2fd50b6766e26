"""The docs' examples run, and the config reference is whole."""

import re
import sys
import types
from pathlib import Path

import pytest
from helpers import ROOT
from pydantic_core import to_jsonable_python

from dqn_pl.agent.record import embedding
from dqn_pl.config.files import dump_yaml
from dqn_pl.config.keys import fields

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.filterwarnings("ignore:::lightning")
@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_python_examples_run(page, cli, monkeypatch):
    Path("agents").symlink_to(ROOT / "agents")
    if "onnxruntime" in "".join(examples(page)):
        assert cli("export", "agents/pong.ckpt", "--out", "pong.onnx")[0] == 0
    notebook = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    for example in examples(page):
        exec(example, vars(notebook))


TINY_FLAGS = {
    "fit": "--total_steps 64 --eval.final_games 1 --eval.max_game_frames 200",
    "sweep": "--total_steps 64 --eval.final_games 1 --eval.max_game_frames 200 --seeds [0]",
    "play": "--seconds 20",
    "collect": "--steps 300",
}


@pytest.mark.parametrize("name", ["tutorial", "offline"])
def test_a_pages_commands_run_at_a_tiny_budget(name, cli, monkeypatch, trials_in_this_process):
    for folder in "agents", "examples":
        Path(folder).symlink_to(ROOT / folder)
    variants = ROOT / "docs/variants.md"
    Path("advantage_learning.py").write_text(examples(variants)[0])
    Path("gap.yaml").write_text(
        examples(variants, "yaml")[0].replace(
            "total_steps: 20_000", "replay: {warmup_steps: 0, batch_size: 8}"
        )
    )
    monkeypatch.setattr(embedding, "STATES", 30)
    monkeypatch.setattr(
        "dqn_pl.report.output._save_figure", lambda *_: ROOT / "docs/figures/value.png"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    for line in "".join(examples(ROOT / f"docs/{name}.md", "sh")).splitlines():
        _, command, *words = line.split()
        flags = [
            *TINY_FLAGS.get(command, "").split(),
            *["--wandb.mode", "disabled"] * (command in ("fit", "sweep")),
        ]
        status, _, error = cli(command, *words, *flags)
        assert status == 0, (line, error)
    assert name != "tutorial" or "advantage/gap" in Path("runs/gap/curves.csv").read_text()


def reference_rows():
    for key, field in fields():
        default = dump_yaml(to_jsonable_python(field.default), inline=True)
        yield f"| `{key}` | `{default}` | {field.description} |"


def test_the_config_reference_has_every_key_as_help_describes_it():
    lines = (ROOT / "docs/config.md").read_text().splitlines()
    assert [row for row in reference_rows() if row not in lines] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]
