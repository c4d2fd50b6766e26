"""Which edits of a user's code count, wherever the code lives."""

import ast
import importlib
import sys
from pathlib import Path

import pytest

from dqn_pl import load_config
from dqn_pl.runs.sources import SourceRecord
from dqn_pl.runs.user_code import digest, find_user_code

FILES = {
    "lab/__init__.py": "from .method import Method",
    "lab/method.py": "import torch\nfrom .base import Base\nclass Method(Base):\n"
    "    def run(self):\n        import lazy\n        return 0.5\n",
    "lab/base.py": "class Base:\n    scale = 1\n",
    "lab/unused.py": "x = 1",
    "lazy.py": "raise SystemExit('finding a module must not run it')",
}


@pytest.fixture(autouse=True)
def own_modules(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    yield
    forget()


def forget():
    """As a new process would."""
    for name in [name for name in sys.modules if name.split(".")[0] in ("lab", "world")]:
        del sys.modules[name]
    importlib.invalidate_caches()


def code_of(path="lab.Method"):
    return find_user_code(load_config({"model.loss.class_path": path}))


def test_a_class_stands_for_its_file_and_the_users_files_that_it_imports():
    assert code_of().files.keys() == FILES.keys() - {"lab/unused.py"}


@pytest.mark.parametrize(
    "keys",
    [
        {"model.network.class_path": "lab.Method"},
        {"model.loss": {"class_path": "a.A", "init_args": {"b": [{"class_path": "lab:Method"}]}}},
        {"optimizer.name": "lab.Method"},
        {"replay.sampler.class_path": "lab.Method"},
        {"model.memory.class_path": "lab.Method", "replay.sequence_steps": 4},
        {"trainer.callbacks": ["lab.Method"]},
        {"env.id": "world:Own-v0"},
    ],
)
def test_every_class_path_of_the_experiment_counts(keys):
    Path("world.py").write_text("import gymnasium\ngymnasium.register('Own-v0', 'lab:Method')")
    assert "lab/method.py" in find_user_code(load_config(keys)).files


def test_loggers_and_observers_do_not_count():
    observer = {"class_path": "lab.Method", "observes_only": True}
    config = load_config({"trainer": {"logger": "lab.Method", "callbacks": observer}})
    assert not find_user_code(config).files


@pytest.mark.parametrize(
    ("file", "old", "new", "counts"),
    [
        ("lab/method.py", "0.5", "0.6", True),
        ("lab/base.py", "1", "2", True),
        ("lazy.py", "it", "that", True),
        ("lab/method.py", "0.5", "(0.50)  # half\n\n", False),
        ("lab/method.py", "(Base):\n", '(Base):\r\n    """Mine."""\r\n', False),
        ("lab/unused.py", "1", "2", False),
    ],
)
def test_an_edit_is_refused_unless_it_changes_nothing(file, old, new, counts):
    record = SourceRecord(Path("run"))
    record.write(code_of())
    assert Path("run/sources/lab/method.py").read_text() == FILES["lab/method.py"]
    Path(file).write_text(FILES[file].replace(old, new))
    forget()
    if counts:
        with pytest.raises(ValueError, match=f"{file} has been edited.*allow_code_change"):
            record.check(code_of(), False, "run_dir")
    record.check(code_of(), counts, "run_dir")


def test_an_edit_that_this_process_has_not_loaded_is_refused():
    code_of()
    Path("lab/base.py").write_text("class Base:\n    scale = 2\n")
    with pytest.raises(ValueError, match=r"lab/base.py .* Restart Python"):
        SourceRecord(Path("new")).check(code_of(), True, "run_dir")
    importlib.reload(sys.modules["lab.base"])
    SourceRecord(Path("new")).check(code_of(), False, "run_dir")


def test_a_library_is_not_the_users_code():
    assert not find_user_code(load_config({"trainer.callbacks": ["torch.nn.ReLU"]})).files


def test_another_python_is_no_edit_and_keeps_seeds_together(monkeypatch):
    first, second = SourceRecord(Path("first")), SourceRecord(Path("second"))
    first.write(code_of())
    unparse = ast.unparse
    monkeypatch.setattr(ast, "unparse", lambda tree: f"{unparse(tree)} as another Python has it")
    monkeypatch.setattr("dqn_pl.runs.user_code.digest", digest.__wrapped__)
    monkeypatch.setattr("dqn_pl.runs.sources.digest", digest.__wrapped__)
    forget()
    first.check(code_of(), False, "run_dir")
    second.write(code_of())
    assert first.made_from() == second.made_from()


@pytest.mark.parametrize(
    "keys",
    [
        {"env": {"id": "CartPole-v1", "kwargs": {"file": "prices.csv"}}},
        {"env.id": "CartPole-v1", "eval.env.kwargs.file": "prices.csv"},
        {"model.loss": {"class_path": "lab.Method", "init_args": {"files": ["${env:PRICES}"]}}},
        {"trainer.callbacks": {"class_path": "lab.Method", "init_args": {"file": "prices.csv"}}},
    ],
)
def test_a_data_file_in_an_argument_is_part_of_the_experiment(keys, monkeypatch):
    monkeypatch.setenv("PRICES", "prices.csv")
    config, records = load_config(keys), [SourceRecord(Path(name)) for name in ("old", "new")]
    for record, prices in zip(records, ["1", "2"], strict=True):
        Path("prices.csv").write_text(prices)
        record.write(find_user_code(config))
    with pytest.raises(ValueError, match=r"the file .* has changed"):
        records[0].check(find_user_code(config), False, "run_dir")
    assert records[0].made_from() != records[1].made_from()


def test_a_file_that_the_run_writes_is_not_its_data():
    config = load_config({"model.loss": {"class_path": "lab.Method", "init_args": {"to": "log"}}})
    record = SourceRecord(Path("run"))
    for row in "12":
        record.write(find_user_code(config))
        Path("log").write_text(row)
        record.check(find_user_code(config), False, "run_dir")
