"""sources.json and sources/: what a run or a study was made from, beyond its config."""

import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import xxhash

from dqn_pl.config import identity
from dqn_pl.runs import storage
from dqn_pl.runs.migrations.records import upgrade_sources
from dqn_pl.runs.user_code import SCRIPT, UserCode, digest
from dqn_pl.support.errors import InputError
from dqn_pl.support.version import __version__

_LEARNING = "algorithm", "networks", "kernels", "replay", "envs", "agent", "callbacks"
_PACKAGE = Path(__file__).parents[1]
# Our own learning code, which users edit in their clones, as this process imported it.
_OWN = {
    file.relative_to(_PACKAGE.parent).as_posix(): xxhash.xxh32_hexdigest(
        file.read_text("utf-8").encode()
    )
    for folder in _LEARNING
    for file in sorted((_PACKAGE / folder).rglob("[!.]*.py"))
}


def _module_of(file: str) -> str:
    """A module stays itself when it becomes a package."""
    return file.rpartition(".")[0].removesuffix("/__init__")


class SourceRecord:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file, self._copies = folder / "sources.json", folder / "sources"

    def _read(self) -> dict[str, Any]:
        record = upgrade_sources(storage.read_json(self._file) if self._file.exists() else {})
        for name in record["files"]:  # a digest holds only for the Python that made it
            if (copy := self._copies / name).is_file():
                record["files"][name] = digest(copy.read_bytes())
        return record

    def made_from(self) -> dict[str, str]:
        """Runs that differ in any of these are not seeds of one experiment."""
        saved = self._read()
        found = {"code": _fingerprint(saved)}
        if saved["own"]:
            found[f"dqn_pl {saved['release']}"] = identity.fingerprint(saved["own"])
        found |= {f"registration of {name}": one for name, one in saved["registrations"].items()}
        return {name: one for name, one in found.items() if one}

    def changes(self, code: UserCode) -> Iterator[str]:
        """A script is not among them: it also holds the call to `fit`, with its budget."""
        saved = self._read()
        modules = {_module_of(name): now for name, now in code.digests.items()}
        for name, old in saved["files"].items():
            if name != SCRIPT and modules.get(_module_of(name), old) != old:
                yield f"{name} has been edited"
        for name, old in saved.get("data", {}).items():
            if code.data.get(name, old) != old:
                yield f"the file {name} has changed"
        for name, old in saved["registrations"].items():
            if code.registrations.get(name, old) != old:
                yield f"{name} is registered with other arguments"
        if saved["release"] == __version__:  # an upgrade is no edit
            edited = (name for name, old in saved["own"].items() if _OWN.get(name) != old)
            yield from (f"{name} has been edited" for name in edited)

    def other_inputs(self, inputs: Mapping[str, str]) -> list[str]:
        """Each is a config key and its path, with a digest of the weights or the data there."""
        saved = self._read()["inputs"]
        changed = [name for name, now in inputs.items() if saved.get(name, now) != now]
        return [f"what is at {name} has changed" for name in changed]

    def has_other_script(self, code: UserCode) -> bool:
        return self._read()["files"].get(SCRIPT) not in (None, code.digests.get(SCRIPT))

    def check(self, code: UserCode, allow_change: bool, folder_flag: str, *more: str) -> None:
        if not allow_change and (changes := [*self.changes(code), *more]):
            copies = f" Your old code is in {self._copies}." if self._copies.exists() else ""
            raise InputError(
                f"{self._folder} was made from something else: {'; '.join(changes[:3])}."
                f" To start afresh, choose another {folder_flag}. To go on all the same, add"
                f" --allow_code_change true.{copies}"
            )
        if code.stale:
            raise InputError(
                f"{code.stale[0]} has been edited since this process imported it, so the old code"
                " would run. Restart Python, or reload the module."
            )

    def write(self, code: UserCode, inputs: Mapping[str, str] = {}) -> None:
        record = self._read()
        is_mixed = any(self.changes(code))
        if is_mixed:  # results of both are in the folder now, so it equals neither
            record["replaced"].append(identity.fingerprint(self.made_from()))
        if (is_mixed or self.has_other_script(code)) and self._copies.exists():
            earlier = self._folder / "earlier" / f"sources-{record['fingerprint']}"
            with storage.writing(earlier):
                shutil.copytree(self._copies, earlier, dirs_exist_ok=True)
        for name, file in code.files.items():
            mode = stat.S_IMODE(file.stat().st_mode) | 0o600  # a private file's copy stays so
            with storage.atomic_file(self._copies / name, mode) as copy:
                copy.write(file.read_bytes())
        present = set(map(_module_of, code.files))
        gone = {
            name: one for name, one in record["files"].items() if _module_of(name) not in present
        }
        record["files"] = gone | code.digests
        # A file that was not there at the start is one that the run writes.
        data = record.get("data", code.data)
        record["data"] = {name: code.data.get(name, old) for name, old in data.items()}
        record["registrations"] |= code.registrations
        record["inputs"] = {**inputs, **record["inputs"]}  # those that it began with
        record |= {"release": __version__, "own": _OWN}
        storage.write_json(self._file, record | {"fingerprint": _fingerprint(record)})


def _fingerprint(record: dict[str, Any]) -> str:
    parts = [record["files"], record.get("data", {}), record["inputs"], record["replaced"]]
    return identity.fingerprint(parts) if any(parts) else ""
