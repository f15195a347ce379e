"""GroupDRO (Sagawa et al. 2020), over groups or over cells."""

import torch
from torch import Tensor


def worst_group_loss(log_q: Tensor, step: float, losses: Tensor, groups: Tensor) -> Tensor:
    """q_g <- q_g exp(step * loss_g), normalised, in place; the loss is then the sum of q_g loss_g.

    `log_q` is -inf for a group with no case. `losses` are a batch's, weighted so that each group has the same total in
    an epoch. A case of the group -1 is unknown, and counts as it is.
    """
    # A batch seldom holds a rare group, so a group's loss is its sum over the number of cases that is expected.
    sums = losses.new_zeros(len(log_q) + 1).index_put((groups,), losses, accumulate=True) / len(losses)
    by_group, unknown = sums[:-1] * log_q.isfinite().sum(), sums[-1]
    with torch.no_grad():
        log_q.copy_((log_q + step * by_group).log_softmax(0))
    return (log_q.exp() * by_group).sum() + unknown
