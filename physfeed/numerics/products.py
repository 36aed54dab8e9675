"""The matrix products that most of the run time goes into."""

import torch
import torch.nn.functional as F
from torch import Tensor

# Torch hands a 1×1 convolution to oneDNN only from a batch of 16, and long rows suit it best.
_BATCHES = range(16, 1024)


def _as_image(x: Tensor) -> Tensor | None:
    """Rows of x as pixels, where a convolution is the quicker way to multiply them."""
    if x.dtype != torch.float32 or not x.is_cpu:
        return None
    rows = x.numel() // x.shape[-1]
    batch = next((size for size in _BATCHES if rows % size == 0), None)
    if batch is None or rows < 256:
        return None
    return x.reshape(batch, 1, -1, x.shape[-1]).permute(0, 3, 1, 2)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias.

    In float32 on a CPU it is phrased as a convolution. That reaches oneDNN, whose kernels are
    about twice as fast as MKL's on AMD processors.
    """
    image = _as_image(x)
    if image is None or len(weight) == 1:
        return F.linear(x, weight, bias)
    product = F.conv2d(image, weight[:, :, None, None], bias)
    return product.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def add_linear(total: Tensor | None, x: Tensor, weight: Tensor) -> Tensor:
    """total + x @ weight.T, contiguous. It may write over `total`."""
    if total is None or _as_image(x) is not None:
        product = linear(x, weight.contiguous()).contiguous()
        return product if total is None else product.add_(total)
    total = total.contiguous()
    total.flatten(0, -2).addmm_(x.flatten(0, -2), weight.T)
    return total


def along(matrix: Tensor, field: Tensor, dim: int) -> Tensor:
    """Apply a matrix along one axis of a field."""
    if dim == -2 and field.dtype == torch.float64:
        return torch.matmul(matrix, field)
    return linear(field.movedim(dim, -1).contiguous(), matrix).movedim(-1, dim)
