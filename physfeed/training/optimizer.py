"""Adam, and SOAP: Adam in the eigenbasis of a layer's gradients (Vyas et al., arXiv 2409.11321).

The optimiser packages treat a spectral weight as one high-order tensor. Here all the modes of a
layer share one pair of channel bases, which keeps a step to a few small products.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from physfeed.training.loop import Objective

MOMENTUM, SECOND_MOMENT, COVARIANCE = 0.9, 0.95, 0.95
COVARIANCE_EVERY, BASIS_EVERY = 2, 6


def _real(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _eigenbasis(covariance: Tensor) -> Tensor:
    return torch.linalg.eigh(covariance.double().nan_to_num()).eigenvectors.to(covariance.dtype)


class Soap:
    """`matrices` names the parameters to rotate, with their matrix shape. The rest get Adam."""

    def __init__(
        self, parameters: Sequence[Tensor], matrices: Mapping[Tensor, tuple[int, int]]
    ) -> None:
        self._parameters = list(parameters)
        self._shapes = [matrices.get(parameter) for parameter in self._parameters]
        like, sizes = _real(self._parameters[0]), [_real(p).numel() for p in self._parameters]
        # One flat buffer for each moment, so Adam's arithmetic is a handful of calls.
        self.state = {name: like.new_zeros(sum(sizes)) for name in ("mean", "square")}
        self._work = like.new_zeros(sum(sizes))
        self._pieces, self._means = self._work.split(sizes), self.state["mean"].split(sizes)
        for index, shape in enumerate(self._shapes):
            for side, size in zip(("left", "right"), shape or (), strict=False):
                self.state[f"{index}.{side}"] = torch.eye(size).to(like)
                self.state[f"{index}.{side}_covariance"] = like.new_zeros(size, size)

    def _bases(self, index: int) -> tuple[Tensor, Tensor]:
        return self.state[f"{index}.left"], self.state[f"{index}.right"]

    def _track(self, index: int, gradient: Tensor, step: int) -> None:
        rows, columns = gradient.mT.flatten(0, 1), gradient.flatten(0, 1)
        for side, lines in (("left", rows), ("right", columns)):
            self.state[f"{index}.{side}_covariance"].addmm_(lines.T, lines, beta=COVARIANCE)
        if step % BASIS_EVERY == 0:
            left, right = self._bases(index)
            new_left, new_right = (
                _eigenbasis(self.state[f"{index}.{side}_covariance"]) for side in ("left", "right")
            )
            mean = self._means[index].view_as(gradient)
            mean.copy_(_rotated(mean, new_left.T @ left, right.T @ new_right))
            left.copy_(new_left)
            right.copy_(new_right)

    def descend(
        self, model: nn.Module, objective: Objective, batch: Any, step: int, rate: float
    ) -> float:
        loss = objective.loss(model, batch)
        if torch.isfinite(loss):
            loss.backward()
            self.step(step, rate)
        return loss.item()

    @torch.no_grad()
    def step(self, step: int, rate: float) -> None:
        """`step` counts from 0. Uses up the gradients."""
        entries = list(zip(self._parameters, self._shapes, self._pieces, strict=True))
        for index, (parameter, shape, piece) in enumerate(entries):
            gradient, parameter.grad = parameter.grad, None
            assert gradient is not None
            if shape is None:
                piece.copy_(_real(gradient).flatten())
                continue
            gradient = gradient.reshape(-1, *shape)
            if step % COVARIANCE_EVERY == 0:
                self._track(index, gradient, step)
            left, right = self._bases(index)
            _rotated(gradient, left.T, right, out=piece.view_as(gradient))

        mean, square, work = self.state["mean"], self.state["square"], self._work
        mean.lerp_(work, 1 - MOMENTUM)
        square.lerp_(work.square_(), 1 - SECOND_MOMENT)
        torch.add(square, 1e-24, out=work).rsqrt_().mul_(mean)
        rate *= (1 - SECOND_MOMENT ** (step + 1)) ** 0.5 / (1 - MOMENTUM ** (step + 1))

        for index, (parameter, shape, piece) in enumerate(entries):
            if shape is not None:
                left, right = self._bases(index)
                piece = _rotated(piece.view(-1, *shape), left, right.T)
            _real(parameter).sub_(piece.view_as(_real(parameter)), alpha=rate)


def _rotated(stack: Tensor, left: Tensor, right: Tensor, out: Tensor | None = None) -> Tensor:
    """left @ matrix @ right, for each matrix of a stack."""
    return torch.bmm(left.expand(len(stack), -1, -1), stack @ right, out=out)
