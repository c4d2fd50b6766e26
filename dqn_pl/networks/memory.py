"""A recurrent layer between the torso and the head (Hausknecht and Stone 2015)."""

import torch
from torch import Tensor, nn

from dqn_pl.config.sections.model import ModelConfig
from dqn_pl.config.values import ClassSpec
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import instantiate


class Memory(nn.Module):
    """A fully connected layer and then a recurrent cell, as in R2D2 (Kapturowski et al. 2019).

    Its state is one tensor, [B, state_width], which is all zeros when an episode begins.
    """

    def __init__(self, kind: str | ClassSpec, inputs: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Sequential(nn.Linear(inputs, width), nn.ReLU())
        self.cell: nn.Module
        if isinstance(kind, ClassSpec):
            self.cell = instantiate(kind.class_path, width, width, **kind.init_args)
        else:
            self.cell = nn.LSTMCell(width, width) if kind == "lstm" else nn.GRUCell(width, width)
        usual = 2 * width if isinstance(self.cell, nn.LSTMCell) else width
        self.width, self.state_width = width, int(getattr(self.cell, "state_width", usual))

    def forward(
        self, inputs: Tensor, state: Tensor, starts: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Outputs [B, T, width] for inputs [B, T, F], and the last state.

        The state is cleared wherever `starts` [B, T] marks the beginning of an episode.
        """
        outputs = []
        embeddings = self.embedding(inputs.flatten(0, 1)).unflatten(0, inputs.shape[:2])
        for step, embedded in enumerate(embeddings.unbind(1)):
            if starts is not None:
                state = state.masked_fill(starts[:, step, None], 0)
            state = self.next_state(embedded, state)
            outputs.append(state[:, : self.width])
        return torch.stack(outputs, 1), state

    def next_state(self, inputs: Tensor, state: Tensor) -> Tensor:
        """Its first `width` entries are the output. An LSTM's cell state follows them."""
        if isinstance(self.cell, nn.LSTMCell):
            return torch.cat(self.cell(inputs, (state[:, : self.width], state[:, self.width :])), 1)
        after: Tensor = self.cell(inputs, state)
        return after


def build_memory(model: ModelConfig, inputs: int) -> Memory:
    """A user's cell is tried once, so that a mistake in it is refused before the run begins."""
    assert model.memory is not None
    memory = Memory(model.memory, inputs, model.memory_width)
    if isinstance(model.memory, ClassSpec):
        name, state = model.memory.class_path, torch.zeros(2, memory.state_width)
        try:
            with torch.no_grad():
                after = memory.eval().next_state(torch.zeros(2, memory.width), state)
        except Exception as error:
            raise InputError(f"model.memory: {name} fails on (inputs, state): {error}") from error
        if getattr(after, "shape", None) != state.shape or memory.state_width < memory.width:
            raise InputError(
                f"model.memory: {name} should return its next state, as one tensor of its"
                " state_width. That is model.memory_width, unless the class sets a larger one."
            )
    return memory.train()
