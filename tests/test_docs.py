"""The docs' examples run, and the config reference is whole."""

import re
import sys
import types
from pathlib import Path

import pytest
from helpers import PONG_AGENT, ROOT
from pydantic_core import to_jsonable_python

from dqn_pl.config.files import dump_yaml
from dqn_pl.config.keys import fields

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.filterwarnings("ignore:::lightning")
@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_python_examples_run(page, cli, monkeypatch):
    Path("agents").symlink_to(PONG_AGENT.parent)
    if "onnxruntime" in "".join(examples(page)):
        assert cli("export", PONG_AGENT, "--out", "pong.onnx")[0] == 0
    notebook = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    for example in examples(page):
        exec(example, vars(notebook))


def reference_rows():
    for key, field in fields():
        default = dump_yaml(to_jsonable_python(field.default), inline=True)
        yield f"| `{key}` | `{default}` | {field.description} |"


def test_the_config_reference_has_every_key_as_help_describes_it():
    lines = (ROOT / "docs/config.md").read_text().splitlines()
    assert [row for row in reference_rows() if row not in lines] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
