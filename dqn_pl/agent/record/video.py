"""Video files: H.264 in MP4, which plays everywhere, VP9 in WebM, and GIF."""

from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace
from PIL import Image

from dqn_pl.agent.record.canvas import SIZE, Canvas
from dqn_pl.agent.record.game import RecordedGame
from dqn_pl.agent.record.saliency import Overlay
from dqn_pl.runs import storage

# By suffix: the container, its options, the encoder and its options.
_FORMATS = {
    # faststart puts the index first, so that a browser plays the file while it loads.
    ".mp4": ("mp4", {"movflags": "faststart"}, "libx264", {"crf": "20", "preset": "veryfast"}),
    ".webm": ("webm", {}, "libvpx-vp9", {"crf": "30", "b": "0", "cpu-used": "5"}),
}
# Players guess the colour space of an untagged video, and guess differently.
_BT709 = {"colorspace": "bt709", "color_primaries": "bt709", "color_trc": "bt709"}


def write_video(game: RecordedGame, path: Path, overlay: Overlay | None = None) -> None:
    with storage.replacing(path) as partial:
        canvas = Canvas(game, overlay)
        if path.suffix.lower() == ".gif":
            write_gif(canvas.draw, len(game.actions), game.steps_per_second, partial)
        else:
            _encode(game, canvas, partial)


def write_gif(
    draw: Callable[[int], Image.Image], steps: int, steps_per_second: float, path: Path
) -> None:
    # One palette for all frames, so that each stores only what changed.
    samples = [np.asarray(draw(step)) for step in range(0, steps, max(1, steps // 8))]
    palette = Image.fromarray(np.concatenate(samples)).quantize(255, Image.Quantize.MAXCOVERAGE)
    frames = (draw(t).quantize(palette=palette, dither=Image.Dither.NONE) for t in range(steps))
    delay = 10 * max(2, round(100 / steps_per_second))  # GIF counts in hundredths of a second
    next(frames).save(path, save_all=True, append_images=frames, duration=delay, loop=0)


def _encode(game: RecordedGame, canvas: Canvas, path: Path) -> None:
    container_name, container_options, encoder, encoder_options = _FORMATS[path.suffix.lower()]
    rate = Fraction(game.steps_per_second).limit_denominator(1000)
    # FFmpeg would read a name such as `pong:1.mp4` as an address, hence the prefix.
    with av.open(f"file:{path}", "w", container_name, container_options=container_options) as video:
        stream = video.add_stream(encoder, rate, encoder_options | _BT709)
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = SIZE
        stream.pix_fmt = "yuv420p"  # the only layout that QuickTime plays
        for step in range(len(game.actions)):
            frame = av.VideoFrame.from_ndarray(np.asarray(canvas.draw(step)), "rgb24").reformat(
                format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
            )
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
