"""A recurrent layer between the torso and the head (Hausknecht and Stone 2015)."""

import torch
from torch import Tensor, nn


class Memory(nn.Module):
    """A fully connected layer and then an LSTM or a GRU, as in R2D2 (Kapturowski et al. 2019).

    Its state is one tensor, [B, state_width]: the output, and after it an LSTM's cell.
    """

    def __init__(self, kind: str, inputs: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Sequential(nn.Linear(inputs, width), nn.ReLU())
        self.cell = (nn.LSTMCell if kind == "lstm" else nn.GRUCell)(width, width)
        self.width, self.state_width = width, width * (2 if kind == "lstm" else 1)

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
            if isinstance(self.cell, nn.LSTMCell):
                output, cell = self.cell(embedded, (state[:, : self.width], state[:, self.width :]))
                state = torch.cat([output, cell], 1)
            else:
                output = state = self.cell(embedded, state)
            outputs.append(output)
        return torch.stack(outputs, 1), state
