from unittest.mock import Mock

import pytest
from matplotlib.figure import Figure

from dqn_pl.report import charts
from dqn_pl.report.figures import Figures


@pytest.fixture(autouse=True)
def saved_figures(request, monkeypatch):
    """Figures take most of a report's time, so a test gets only what it asks for."""
    saved, savefig = {}, Figure.savefig

    def save(figure, path, **options):
        saved[path.name.split(".partial")[0].lstrip(".")] = figure
        if "rendered" in request.fixturenames:
            savefig(figure, path, **options)
        else:
            path.touch()

    monkeypatch.setattr(Figure, "savefig", save)
    if "figures" not in request.fixturenames:
        monkeypatch.setattr(Figures, "further", lambda _: [])
    if {"figures", "rendered"}.isdisjoint(request.fixturenames):
        monkeypatch.setattr(charts, "grid", lambda titles, *_: (Figure(), [Mock()] * len(titles)))
        monkeypatch.setattr(charts, "_draw", lambda *_: None)
    return saved


@pytest.fixture
def figures(saved_figures):
    """Every figure by its name, where other tests get only the headline's numbers."""
    return saved_figures


@pytest.fixture
def rendered():
    """Makes a test's figures real files."""
