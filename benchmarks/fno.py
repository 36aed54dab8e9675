"""A training step and inference against neuralop.models.FNO, with the same weights."""

import statistics
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.harness import agree, race, record
from physfeed.models.fno import FastFNO
from physfeed.training.optimizer import Soap
from physfeed.training.validation import has_fast_bfloat16

# (grid, batch, modes, width), in neuraloperator's default architecture.
CASES = [
    ((256,), 32, 16, 64),
    ((2048,), 16, 32, 64),
    ((32, 32), 16, 16, 32),
    ((64, 64), 16, 16, 32),
    ((128, 128), 8, 16, 32),
    ((128, 128), 4, 32, 64),
    ((256, 256), 4, 16, 32),
    ((32, 32, 32), 4, 8, 32),
    ((48, 48, 48), 2, 12, 20),
]


def _difference(ours: Tensor, theirs: Tensor) -> float:
    return float((ours.float() - theirs).norm() / theirs.norm())


def _step(model: nn.Module, update: Callable[[], Any], x: Tensor, target: Tensor) -> None:
    nn.functional.mse_loss(model(x).float(), target).backward()
    update()


def compare(
    grid: tuple[int, ...], batch: int, modes: int, width: int, compile_peer: bool
) -> list[dict[str, Any]]:
    torch.manual_seed(0)
    ours = FastFNO([modes] * len(grid), 3, 1, width)
    stock = ours.to_neuralop()
    x, target = torch.randn(batch, 3, *grid), torch.randn(batch, 1, *grid)
    inputs = {"float32": x} | ({"bfloat16": x.bfloat16()} if has_fast_bfloat16(x.device) else {})
    with torch.no_grad():
        limits = {"float32": 1e-5, "bfloat16": 5e-2}
        gaps = {n: agree(n, _difference(ours(v), stock(x)), limits[n]) for n, v in inputs.items()}

    # Both take an Adam step, at a rate that leaves the weights as they are.
    adam, soap = torch.optim.Adam(stock.parameters(), lr=1e-9), Soap(list(ours.parameters()), {})
    peers = {"eager": stock} | ({"compiled": torch.compile(stock)} if compile_peer else {})

    def their_update() -> None:
        adam.step()
        adam.zero_grad()

    rivals: dict[str, dict[str, Callable[[], Any]]] = {
        "training step": {
            **{n: partial(_step, peer, their_update, x, target) for n, peer in peers.items()},
            **{
                n: partial(_step, ours, partial(soap.step, 0, 1e-9), v, target)
                for n, v in inputs.items()
            },
        },
        "inference": {
            **{n: partial(torch.no_grad()(peer), x) for n, peer in peers.items()},
            **{n: partial(torch.no_grad()(ours), v) for n, v in inputs.items()},
        },
    }
    rows = []
    for work, entrants in rivals.items():
        seconds = race(entrants, warm=2)
        peer = min(seconds[name] for name in peers)
        row = {"grid": "x".join(map(str, grid)), "batch": batch, "modes": modes, "width": width}
        row |= {"work": work, **{f"neuralop_{name}_ms": 1e3 * seconds[name] for name in peers}}
        for name in inputs:
            row |= {f"{name}_ms": 1e3 * seconds[name], f"{name}_speedup": peer / seconds[name]}
        rows.append(row | {"float32_difference": gaps["float32"]})
    return rows


def main() -> None:
    torch.compiler.config.recompile_limit = 64
    compile_peer = "--eager-peer" not in sys.argv
    rows = []
    for case in CASES:
        torch.compiler.reset()
        rows += compare(*case, compile_peer)
    table = record("fno", rows)
    for column in table.filter(like="speedup"):
        for work, group in [*table.groupby("work"), ("all", table)]:
            print(
                f"{column}, {work}: geometric mean {statistics.geometric_mean(group[column]):.2f}"
            )


if __name__ == "__main__":
    main()
