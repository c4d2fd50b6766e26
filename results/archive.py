"""results/records/STUDY.tar.xz: the small files of a study's runs, as run folders."""

import tarfile
from pathlib import Path

from dqn_pl.runs import storage

RECORDS = Path(__file__).with_name("records")
SCORES = "scores"  # a kept run's folder of what `evaluate --json` printed, by protocol
_SUFFIX = ".tar.xz"


def unpack(study: str, folder: Path) -> None:
    """A study without records gives an empty folder."""
    folder.mkdir(parents=True, exist_ok=True)
    if (file := RECORDS / f"{study}{_SUFFIX}").exists():
        with tarfile.open(file) as archive:
            archive.extractall(folder, filter="data")


def pack(study: str, folder: Path) -> Path:
    """Without times or owners, so that the same records always give the same bytes."""
    file = RECORDS / f"{study}{_SUFFIX}"
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    if not paths:
        file.unlink(missing_ok=True)
        return file
    with storage.replacing(file) as partial, tarfile.open(partial, "w:xz") as archive:
        for path in paths:
            member = tarfile.TarInfo(path.relative_to(folder).as_posix())
            member.size = path.stat().st_size
            with path.open("rb") as content:
                archive.addfile(member, content)
    return file
