"""Pure functions from predictions and targets to losses. B is the batch.

Every function returns one loss for each transition, and no gradient reaches a target.
"""

import torch
from torch import Tensor
from torch.nn import functional


def assert_shape(shape: tuple[int, ...], *tensors: Tensor) -> None:
    """A [B] beside a [B, 1] would broadcast to [B, B], and train on nonsense without an error."""
    for tensor in tensors:
        assert tensor.shape == shape, f"Expected shape {list(shape)}, not {list(tensor.shape)}."


def select(outputs: Tensor, actions: Tensor) -> Tensor:
    """Each row's output for its action: [B, A, ...], [B] -> [B, ...]."""
    assert_shape(outputs.shape[:1], actions)
    if outputs.dim() == 2:
        return outputs.gather(1, actions.unsqueeze(1)).squeeze(1)
    index = actions.view(-1, *[1] * (outputs.dim() - 1)).expand(-1, 1, *outputs.shape[2:])
    return outputs.gather(1, index).squeeze(1)


def td_errors(q: Tensor, rewards: Tensor, discounts: Tensor, next_values: Tensor) -> Tensor:
    """y - Q(s, a), where y = r + γ V(s') (Mnih et al. 2013, eq. 2). All are [B]."""
    assert_shape(q.shape[:1], q, rewards, discounts, next_values)
    targets = rewards + discounts * next_values
    return targets.detach() - q


def huber(errors: Tensor, threshold: float) -> Tensor:
    """The loss whose gradient is the error, clipped at the threshold."""
    zeros = torch.zeros_like(errors)
    return functional.huber_loss(errors, zeros, reduction="none", delta=threshold)


def project(values: Tensor, masses: Tensor, support: Tensor) -> Tensor:
    """Shares each mass between the two atoms nearest its value (Bellemare et al. 2017, eq. 7).

    Values and masses are [B, Z], and the support is Z rising atoms. The mean is kept, but for
    values beyond the outer atoms, which are moved onto them.
    """
    assert_shape((len(values), len(support)), values, masses)
    below = torch.bucketize(values, support[1:-1])
    lower, upper = support[below], support[below + 1]
    positions = below + ((values - lower) / (upper - lower)).clamp(0, 1)
    distances = (positions.unsqueeze(2) - torch.arange(len(support), device=support.device)).abs()
    return ((1 - distances).clamp(min=0) * masses.unsqueeze(2)).sum(1)


def gaussian_histogram(means: Tensor, centres: Tensor, deviation_in_bins: float) -> Tensor:
    """The mass of a Gaussian in each of Z even bins (Imani and White 2018): [B], [Z] -> [B, Z].

    A mean beyond the outer centres is moved onto them, or no bin would hold any mass.
    """
    width = centres[1] - centres[0]
    edges = torch.cat([centres - width / 2, centres[-1:] + width / 2])
    offsets = edges - means.clamp(centres[0], centres[-1]).unsqueeze(1)
    masses: Tensor = torch.special.ndtr(offsets / (deviation_in_bins * width)).diff()
    return masses / masses.sum(1, keepdim=True)


def cross_entropy(logits: Tensor, target_masses: Tensor) -> Tensor:
    """The last line of Algorithm 1 in Bellemare et al. 2017. Both are [B, Z]."""
    assert_shape((len(logits), logits.shape[-1]), logits, target_masses)
    return -(target_masses.detach() * logits.log_softmax(1)).sum(1)


def quantile_regression(
    quantiles: Tensor, levels: Tensor, targets: Tensor, huber_threshold: float
) -> Tensor:
    """The mean over targets and the sum over quantiles (Dabney et al. 2018, eq. 10).

    Quantiles and their levels are [B, N], and targets [B, M]. A threshold of 0 gives eq. 8.
    """
    assert_shape((len(quantiles), quantiles.shape[-1]), quantiles, levels)
    assert_shape((len(quantiles), targets.shape[-1]), targets)
    errors = targets.detach().unsqueeze(1) - quantiles.unsqueeze(2)  # [B, N, M]
    weights = torch.where(errors < 0, 1 - levels.unsqueeze(2), levels.unsqueeze(2))
    sizes = huber(errors, huber_threshold) if huber_threshold else errors.abs()
    return (weights * sizes).mean(2).sum(1)
