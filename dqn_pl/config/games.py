"""What an `env.id` stands for: an Atari cartridge, in any spelling, or a Gymnasium environment."""

import functools
import re
import warnings
from typing import Any, NamedTuple

from dqn_pl.support.errors import InputError, suggestion

MINATAR_PREFIX = "MinAtar/"

_TWO_PLAYER = {"combat", "joust", "maze_craze", "warlords"}
_ATARI_ID = re.compile(
    r"(?P<namespace>(?:ale_py:)?(?:ALE/)?)(?P<name>.+?)(?P<ram>[-_]ram)?"
    r"(?:NoFrameskip|Deterministic)?(?:-v(?P<version>[045]))?",
    re.IGNORECASE,
)
_STICKINESS_OF_VERSION = {"0": 0.25, "4": 0.0, "5": 0.25}


class Game(NamedTuple):
    id: str  # the ROM's name, or the Gymnasium id
    stickiness: float | None = None  # what the spelling has in Gymnasium
    ram: bool = False


def _squeezed(name: str) -> str:
    return re.sub(r"[\s_*'.-]", "", name.lower())


def is_cartridge(spec: Any) -> bool:
    """Whether an entry of Gymnasium's registry is one of ale-py's."""
    return str(spec.entry_point).startswith("ale_py")


@functools.cache
def _roms() -> dict[str, str]:
    import gymnasium  # both are slow to import, so only once a game is looked up

    before = dict(gymnasium.registry)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Overriding environment")
        from ale_py import roms
    gymnasium.registry.update(before)  # ale-py has just registered over a user's own Pong-v0
    return {_squeezed(rom): rom for rom in roms.get_all_rom_ids()}


def is_atari(game: object) -> bool:
    return game in _roms().values()


def _gymnasium_ids() -> dict[str, str]:
    """Each registered id that is not a cartridge's, with its name less the version."""
    import gymnasium

    return {id_: spec.name for id_, spec in gymnasium.registry.items() if not is_cartridge(spec)}


def namesake(rom: str) -> str | None:
    """A Gymnasium environment with this cartridge's name, as Blackjack-v1 has."""
    ids = _gymnasium_ids().items()
    same = (id_ for id_, name in ids if "/" not in id_ and _squeezed(name) == _squeezed(rom))
    return max(same, default=None)


def resolve_game(spelling: str) -> Game:
    match = _ATARI_ID.fullmatch(spelling[:200])
    rom, registered = _roms().get(_squeezed(match["name"] if match else "")), _gymnasium_ids()
    if match and rom:
        other = spelling if spelling in registered else namesake(rom)
        # The ROM's own name is what stored configs hold, so only an equal id can contest it.
        if other and (other == spelling or not (match["namespace"] or spelling == rom)):
            if other == spelling:
                other = f"MODULE:{other}, with the module that registers it,"
            raise InputError(
                f"env.id: {spelling} means both an Atari cartridge and a Gymnasium environment."
                f" Write ALE/{rom.title().replace('_', '')}-v5 for the cartridge, or"
                f" {other} for the other."
            )
        if rom in _TWO_PLAYER:
            raise InputError(f"env.id: {rom} is for two players, and does not load for one.")
        return Game(rom, _STICKINESS_OF_VERSION.get(match["version"]), bool(match["ram"]))
    if MINATAR_PREFIX in spelling and spelling.startswith(("minatar:", "minatar.gym:")):
        return Game(spelling.partition(":")[2])  # importing it registers nothing
    if spelling in registered or ":" in spelling or spelling.startswith(MINATAR_PREFIX):
        return Game(spelling)
    hint = suggestion(spelling[:100], [*registered, *_roms().values()])
    raise InputError(
        f"env.id: unknown game {spelling[:100]!r}.{hint} If a package or module registers it, have"
        f" that imported: MODULE:{spelling[:100]}."
    )
