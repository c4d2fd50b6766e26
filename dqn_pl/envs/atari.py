"""Atari, straight on the emulator."""

import contextlib
import io
import os
from typing import Any

import ale_py
import numpy as np
from ale_py import Action, ALEInterface, ALEState, LoggerMode, roms

from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs import screens
from dqn_pl.envs.base import Env, Step
from dqn_pl.envs.parts import MismatchError
from dqn_pl.envs.spec import Part, Spec
from dqn_pl.support.errors import InputError

_WIDTH = 160
_RAM = Part("", (128,), scale=(1 / 255,))


def _rom_path(game: str) -> str:
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # it prints its folder, amid our --json
            return str(roms.get_rom_path(game))
    except OSError as error:
        reason = str(error).partition("\n")[0].rstrip("!")
        if isinstance(error, FileNotFoundError):
            reason = f"{error.filename} is missing"
        advice = "Correct or unset ALE_ROMS_DIR"
        if not os.environ.get("ALE_ROMS_DIR"):
            advice = f"Reinstall ale-py, or set ALE_ROMS_DIR to a folder with {game}.bin"
        raise InputError(f"Cannot load the ROM of {game}: {reason}. {advice}.") from error


def _emulator(config: EnvConfig, seed: int) -> ALEInterface:
    ALEInterface.setLoggerMode(LoggerMode.Error)
    ale = ALEInterface()
    # Every option is set: the emulator's default is sticky actions, and skipping is ours to do.
    ale.setInt("random_seed", seed % 2**31)
    ale.setFloat("repeat_action_probability", config.sticky_action_probability)
    ale.setInt("frame_skip", 1)
    ale.setInt("max_num_frames_per_episode", 0)
    ale.setBool("color_averaging", False)
    ale.setBool("truncate_on_loss_of_life", False)
    ale.loadROM(_rom_path(config.id))
    for key, value, available, choose in (
        ("mode", config.mode, ale.getAvailableModes(), ale.setMode),
        ("difficulty", config.difficulty, ale.getAvailableDifficulties(), ale.setDifficulty),
    ):
        if value in available:
            choose(value)  # takes effect at the next reset
        elif value is not None:
            known = ", ".join(map(str, available))
            raise InputError(f"env.{key}: {config.id} has no {key} {value}. It has {known}.")
    return ale


def frame_of(config: EnvConfig, observation: Any) -> np.ndarray:
    """From the RAM, one whole screen, a finished frame, or a stack that ends in one."""
    array = np.asarray(observation)
    if array.dtype != np.uint8:
        raise MismatchError(f"is {array.dtype}: it must be uint8, from 0 to 255")
    if array.ndim > 2 and array.shape[-1] in (1, 3):
        array = screens.grey(array.reshape(-1, *array.shape[-3:])[-1])
    shape = _RAM.shape if config.observation == "ram" else (screens.SIDE, screens.SIDE)
    if array.shape[-len(shape) :] == shape:
        return np.array(array.reshape(-1, *shape)[-1])
    if config.observation == "screen" and array.ndim > 1 and array.shape[-1] == _WIDTH:
        screen = array.reshape(-1, *array.shape[-2:])[-1]
        return screens.RESIZERS[config.preprocessing](screen)
    raise MismatchError(f"has shape {np.shape(observation)}")


def frame_from_gymnasium(config: EnvConfig, observation: Any) -> np.ndarray:
    """For an agent, which takes what Gymnasium's own Atari environments return only if exact."""
    shape = np.shape(observation)
    is_screen = shape[1:] in ((_WIDTH,), (_WIDTH, 3))
    if not (is_screen or shape == _RAM.shape):
        raise MismatchError(f"has shape {shape}")
    if is_screen and config.preprocessing == "nature2015":
        raise MismatchError("is a single screen, where it learned from the maximum of two")
    return frame_of(config, observation)


class AtariEnv(Env):
    def __init__(self, config: EnvConfig, seed: int) -> None:
        super().__init__(config, seed)
        self.ale = _emulator(config, seed)
        full = config.full_action_space
        self._joystick = self.ale.getLegalActionSet() if full else self.ale.getMinimalActionSet()
        meanings = tuple(action.name for action in self._joystick)
        if config.observation == "ram":
            self.spec = Spec(_RAM.shape, config.frame_stack, meanings, "uint8", (_RAM,))
            self.frame_in_words = "the 128 bytes of RAM, divided by 255"
        else:
            self.spec = Spec((screens.SIDE, screens.SIDE), config.frame_stack, meanings)
            self.frame_in_words = "the screen in grey at 84x84, divided by 255"
        self._screens = [np.zeros(self.ale.getScreenDims(), np.uint8) for _ in range(2)]

    def _start(self) -> np.ndarray:
        self.ale.reset_game()
        noops = self.rng.integers(1, self.config.noop_max + 1) if self.config.noop_max else 0
        for _ in range(noops):
            self.score += self.ale.act(Action.NOOP)  # not action 0, which is FIRE in some games
            self.frames += 1
            if self.ale.game_over(with_truncation=False):
                self.ale.reset_game()
                self.score, self.frames = 0.0, 0
        self._capture(times=2)
        return self._frame()

    def _advance(self, action: int, frames: int) -> Step:
        ale, lives, reward, game_over = self.ale, self.ale.lives(), 0.0, False
        for frames_left in reversed(range(frames)):
            reward += ale.act(self._joystick[action])
            self.frames += 1
            if game_over := ale.game_over(with_truncation=False):
                self._capture(times=2 if frames_left else 1)
                break
            if frames_left < 2:
                self._capture()
        self.score += reward
        return Step(self._frame(), reward, game_over, life_lost=ale.lives() < lives)

    def _capture(self, times: int = 1) -> None:
        """Keeps the screen as the newer of the last two. Twice leaves no older one to pool."""
        for _ in range(times):
            self._screens.reverse()
            self.ale.getScreenGrayscale(self._screens[0])

    def _frame(self) -> np.ndarray:
        if self.config.observation == "ram":
            return np.asarray(self.ale.getRAM())
        if self.config.preprocessing == "nips2013":
            return screens.resize_and_crop(self._screens[0])
        return screens.resize(np.maximum(*self._screens))

    def render(self) -> np.ndarray:
        return np.asarray(self.ale.getScreenRGB())

    def _snapshot(self) -> dict[str, Any]:
        emulator = np.frombuffer(self.ale.cloneState(include_rng=True).serialize(), np.uint8)
        return super()._snapshot() | {"ale": emulator.copy(), "ale_version": ale_py.__version__}

    def _rewind(self, snapshot: dict[str, Any]) -> None:
        super()._rewind(snapshot)
        if snapshot["ale_version"] == ale_py.__version__:  # the format differs between versions
            self.ale.restoreState(ALEState(snapshot["ale"].tobytes()))
