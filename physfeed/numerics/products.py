"""The matrix product that most of the run time goes into."""

import torch
import torch.nn.functional as F
from torch import Tensor

# Torch hands a 1×1 convolution to oneDNN only from this batch size on.
_ONEDNN_BATCH = 16


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias.

    In float32 on a CPU it is phrased as a convolution. That reaches oneDNN, whose kernels are
    about twice as fast as MKL's on AMD processors.
    """
    batch = next((size for size in x.shape[:-1] if size >= _ONEDNN_BATCH), None)
    if batch is None or x.dtype != torch.float32 or not x.is_cpu or len(weight) == 1:
        return F.linear(x, weight, bias)
    image = x.reshape(batch, 1, -1, x.shape[-1]).permute(0, 3, 1, 2)
    product = F.conv2d(image, weight[:, :, None, None], bias)
    return product.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def along(matrix: Tensor, field: Tensor, dim: int) -> Tensor:
    """Apply a matrix along one axis of a field."""
    if dim == -2 and field.dtype == torch.float64:
        return torch.matmul(matrix, field)
    return linear(field.movedim(dim, -1).contiguous(), matrix).movedim(-1, dim)
