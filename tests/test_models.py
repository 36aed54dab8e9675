import itertools

import pytest
import torch
from conftest import SMALL_GRIDS

from physfeed.models.config import ModelSettings
from physfeed.models.fno import FNO, FastFNO
from physfeed.models.operator import Operator
from physfeed.models.spectral import MatrixConv
from physfeed.models.tensor_files import read_tensors, write_tensors
from physfeed.numerics.batches import convert, relative_l2
from physfeed.problems.lookup import find_problem
from physfeed.problems.running import draw


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def direct_fft(x, weight, modes):
    """The spectral convolution, one frequency at a time. `weight` is complex (*k, in, out)."""
    dims, sizes = tuple(range(2, x.ndim)), x.shape[2:]
    spectrum = torch.fft.rfftn(x, dim=dims)
    result = spectrum.new_zeros((len(x), weight.shape[-1], *spectrum.shape[2:]))
    kept = [min(m, n) for m, n in zip(modes, sizes, strict=True)]
    waves = [range(-(m // 2), (m + 1) // 2) for m in kept[:-1]] + [range(kept[-1] // 2 + 1)]
    for k in itertools.product(*waves):
        place = (*(f + m // 2 for f, m in zip(k[:-1], modes, strict=False)), k[-1])
        result[(..., *k)] = spectrum[(..., *k)] @ weight[place]
    return torch.fft.irfftn(result, s=sizes, dim=dims)


@pytest.mark.parametrize(
    ("sizes", "modes"),
    [
        ((16,), (8,)),
        ((17,), (8,)),
        ((8,), (16,)),
        ((16, 16), (8, 8)),
        ((17, 17), (8, 8)),
        ((13, 20), (5, 6)),
        ((6, 7), (8, 10)),
        ((7, 8, 9), (4, 5, 6)),
    ],
)
def test_outputs_and_gradients_match_a_direct_fft(sizes, modes):
    conv = MatrixConv(3, 4, modes).double()
    x = torch.randn(2, 3, *sizes, dtype=torch.float64, requires_grad=True)
    found = conv(x)
    wanted = direct_fft(x, torch.complex(*conv.weight), modes) + conv.bias.view(
        -1, *[1] * len(sizes)
    )
    torch.testing.assert_close(found, wanted)
    pull = torch.randn_like(wanted)
    gradients = (torch.autograd.grad(y, (x, *conv.parameters()), pull) for y in (found, wanted))
    torch.testing.assert_close(*gradients)


def livened(model):
    """Away from the start, where gates are 1 and spectral weights small enough to hide faults."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += (0.5 if parameter.is_complex() else 0.15) * torch.randn_like(parameter)
    return model


@pytest.mark.parametrize("sizes", [(32,), (33,), (16, 20), (17, 17), (8, 6, 10), (9, 6, 7)])
@pytest.mark.parametrize("options", [{}, {"use_channel_mlp": False}, {"factorization": "Tucker"}])
def test_the_fast_path_equals_the_stock_fno(sizes, options, monkeypatch):
    monkeypatch.setattr("physfeed.models.fno.GROUP_BYTES", 20_000)
    ours = livened(FastFNO([6] * len(sizes), 3, 2, 8, 3, rank=0.5, **options))
    stock, x = ours.to_neuralop(), torch.randn(9, 3, *sizes, requires_grad=True)
    assert type(stock) is FNO
    assert relative_l2(ours(x), stock(x)).max() < 1e-5
    # neuraloperator's own forward pass, which reaches our weights through `conv_module`.
    outputs = ours(x), FNO.forward(ours, x)
    found, wanted = (
        torch.autograd.grad(y.square().sum(), (x, *ours.parameters())) for y in outputs
    )
    for first, second in zip(found, wanted, strict=True):
        assert (first - second).norm() <= 1e-4 * second.norm()


def test_the_stock_fno_is_right_on_even_sizes_by_itself_and_wrong_on_odd_ones():
    ours = livened(FastFNO([6, 6], 1, 1, 8))
    bare = ours.to_neuralop()
    for conv in bare.fno_blocks.convs:
        conv._forward_hooks.clear()
    even, odd = torch.randn(2, 1, 16, 16), torch.randn(2, 1, 17, 17)
    assert relative_l2(bare(even), ours(even)).max() < 1e-5
    assert relative_l2(bare(odd), ours(odd)).min() > 1e-3


@pytest.mark.parametrize("factorization", [None, "Tucker"])
def test_growing_modes_leaves_the_output_unchanged(factorization):
    model = livened(FastFNO([10, 10], 1, 1, 4, factorization=factorization, rank=0.5))
    x = torch.randn(2, 1, 15, 16)
    full = model(x)
    model.limit_modes([3, 4])
    before = model(x)
    model.limit_modes([10, 10])
    torch.testing.assert_close(model(x), before)
    assert not torch.allclose(before, full, atol=1e-4)


def operator_on(name, **settings):
    problem = find_problem(name, {})
    grid = problem.layout.grid(SMALL_GRIDS[name])
    model = livened(Operator(problem.layout, grid, ModelSettings(width=6, modes=6, **settings)))

    def inputs(grid):
        return convert(draw(problem, grid, [(0, 0, 0), (0, 0, 1)]), torch.float32)

    model.calibrate(inputs(grid) | problem.layout.first_guess(inputs(grid), grid), grid)
    return model, grid, inputs


@pytest.mark.parametrize("walls", ["hard", "soft"])
@pytest.mark.parametrize("name", SMALL_GRIDS)
def test_hard_walls_and_starts_hold_exactly(name, walls):
    model, grid, inputs = operator_on(name, walls=walls)
    ((output, field),) = model(inputs(grid), grid).items()
    imposed = model.layout.impose(inputs(grid) | {output: field}, grid)[output]
    assert torch.equal(field, imposed) == (walls == "hard")


def test_an_operator_converges_as_its_grid_is_refined():
    model, grid, inputs = operator_on("burgers")
    coarse, middle, fine = (
        grid.refined(n).restrict(model(inputs(grid.refined(n)), grid.refined(n))["u"], grid)
        for n in (1, 4, 8)
    )
    assert relative_l2(middle, fine).max() < 0.15 * relative_l2(coarse, fine).max()


@pytest.mark.parametrize("kind", ["fno", "tfno"])
def test_an_exported_operator_predicts_the_same(kind):
    model, grid, inputs = operator_on("darcy", kind=kind)
    exported, grid = model.to_neuralop(), grid.with_points({"x": 21, "y": 32})
    assert type(exported.core) is FNO
    found = exported.decode(exported.core(exported.encode(inputs(grid), grid)), inputs(grid), grid)
    assert relative_l2(found["pressure"], model(inputs(grid), grid)["pressure"]).max() < 1e-5


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("name", SMALL_GRIDS)
def test_cuda_agrees_with_the_cpu(name):
    model, grid, inputs = operator_on(name)
    (wanted,) = model(inputs(grid), grid).values()
    (found,) = model.cuda()(convert(inputs(grid), torch.device("cuda")), grid).values()
    assert relative_l2(found.cpu(), wanted).max() < 1e-4


def test_equal_tensors_make_equal_files(tmp_path):
    paths = [tmp_path / f"{number}.safetensors" for number in range(20)]
    for path in paths:
        write_tensors(path, {"b": torch.ones(3), "a": torch.zeros(2)}, "a short note")
    assert len({path.read_bytes() for path in paths}) == 1
    assert read_tensors(paths[0])[1] == "a short note"
