"""Reads baseline files of either kind."""

from collections.abc import Sequence
from pathlib import Path

from dqn_pl.report.baselines import dopamine, spreadsheet
from dqn_pl.report.baselines.baseline import Baseline, gather
from dqn_pl.support.errors import InputError

MAX_BYTES = 100_000_000


def read_baselines(files: Sequence[Path]) -> list[Baseline]:
    """Refuses them all if any cannot be read, with a line for each of those."""
    baselines, problems = [], []
    for file in {file.resolve(): file for file in files}.values():
        try:
            baselines += _read(file)
        except UnicodeDecodeError:
            problems.append(f"{file}: it is not UTF-8 text. In a spreadsheet, save as CSV UTF-8")
        except OSError as error:
            problems.append(f"{file}: {error.strerror}")
        except InputError as error:
            problems.append(f"{file}: {error}")
    if problems:
        raise InputError("\n".join(f"Cannot read the baseline {line}." for line in problems))
    return baselines


def _read(file: Path) -> list[Baseline]:
    with file.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"it is larger than {MAX_BYTES:,} bytes")
    text = content.decode("utf-8-sig")
    is_json = text.lstrip().startswith(("[", "{")) and file.suffix.lower() != ".csv"
    is_json |= file.suffix.lower() == ".json"
    points = dopamine.read(text, file) if is_json else spreadsheet.read(text)
    if not (baselines := gather(points, file, is_json)):
        raise InputError("it holds no values")
    return baselines
