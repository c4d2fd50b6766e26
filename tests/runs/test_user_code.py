"""Which edits of a user's code count, wherever the code lives."""

import importlib
import sys
from pathlib import Path

import pytest
import torch

from dqn_pl import load_config
from dqn_pl.runs.sources import SourceRecord
from dqn_pl.runs.user_code import find_user_code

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


def test_a_library_is_recorded_by_version():
    code = find_user_code(load_config({"trainer.callbacks": ["torch.nn.ReLU", "yaml.Loader"]}))
    assert not code.files and code.libraries["torch"] == torch.__version__
    record = SourceRecord(Path("run"))
    record.write(code)
    code.libraries["torch"] = "99"  # a run goes on under another torch, and says so
    record.check(code, False, "run_dir")
    code.libraries["yaml"] = "99"
    with pytest.raises(ValueError, match=r"yaml was version 6.*, now 99"):
        record.check(code, False, "run_dir")


def test_a_library_that_pip_put_in_any_folder_is_recorded_by_version(monkeypatch, tmp_path):
    files = {
        "elsewhere/__init__.py": "class Method: ...",
        "elsewhere-3.1.dist-info/METADATA": "Name: elsewhere\nVersion: 3.1\n",
        "elsewhere-3.1.dist-info/RECORD": "elsewhere/__init__.py,,\n",
    }
    for name, text in files.items():
        (path := tmp_path / "target" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.syspath_prepend(tmp_path / "target")
    code = code_of("elsewhere.Method")
    assert not code.files and code.libraries["elsewhere"] == "3.1"
