import pytest
from matplotlib.figure import Figure


@pytest.fixture(autouse=True)
def figures(request, monkeypatch):
    """The figures by name. Rendering takes most of a report's time, so few tests ask for it."""
    saved, savefig = {}, Figure.savefig

    def save(figure, path, **options):
        saved[path.name.split(".partial")[0].lstrip(".")] = figure
        if "rendered" in request.fixturenames:
            savefig(figure, path, **options)
        else:
            path.touch()

    monkeypatch.setattr(Figure, "savefig", save)
    return saved


@pytest.fixture
def rendered():
    """Makes a test's figures real files."""
