"""A stand-in for the emulator, whose screens show the game's and the frame's number."""

from ale_py import Action

from dqn_pl.envs import atari


class ScriptedEmulator:
    """Three lives of `life_frames` frames; each pays 7 points on its second frame."""

    def __init__(self, life_frames=12, flicker=False):
        self.life_frames, self.flicker = life_frames, flicker
        self.resets, self.frame, self.pressed = 0, 0, []

    def reset_game(self):
        self.resets, self.frame = self.resets + 1, 0

    def act(self, action):
        self.frame += 1
        self.pressed.append(action)
        return 7 if self.frame % self.life_frames == 2 else 0

    def lives(self):
        return 3 - self.frame // self.life_frames

    def game_over(self, with_truncation):
        return self.lives() == 0

    def getScreenGrayscale(self, screen):
        screen[:] = self.frame
        screen[:50] = self.resets % 256
        screen[160:] = 255 * (self.flicker and self.frame % 2)

    def getScreenDims(self):
        return 210, 160

    def getMinimalActionSet(self):
        return [Action.FIRE, Action.LEFT, Action.RIGHT]

    def cloneState(self, include_rng):
        return self

    def serialize(self):
        return b"state"


def install(monkeypatch, **script):
    monkeypatch.setattr(atari, "_emulator", lambda config, seed: ScriptedEmulator(**script))


def frame_numbers(observation):
    return observation[:, 42, 42].tolist()
