"""A damped wave on a ring: two fields in time, solved by an outside program."""

import math
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from physfeed import problems as pf

SOLVER = Path(__file__).with_name("damped_wave_solver.py")


class DampedWave(pf.Problem):
    speed: pf.Positive = 0.5
    damping: pf.Positive = 1.0
    duration: pf.Positive = 0.5

    # A start takes only a Value, so the velocity is a field of its own.
    equation = "u_t = v, v_t = c² u_xx − γ v"
    inputs = {"u0": pf.Quantity("m", axes=("x",)), "v0": pf.Quantity("m/s", axes=("x",))}
    outputs = {"u": pf.Quantity("m"), "v": pf.Quantity("m/s")}
    default_grid = {"t": 21, "x": 32}
    order = 2  # the time step's; space is spectral
    depends_on = (SOLVER.name,)  # it is run, not imported, so physfeed cannot find it alone

    def domain(self) -> dict[str, pf.Span]:
        return {"t": pf.Span("time", self.duration), "x": pf.Span("periodic", 1.0)}

    def conditions(self) -> pf.Conditions:
        return {"u": {"t-": pf.Value("u0")}, "v": {"t-": pf.Value("v0")}}

    def sample(self, rng: np.random.Generator, grid: pf.Grid) -> dict[str, Any]:
        return {name: pf.smooth_field(rng, grid, modes=3) for name in ("u0", "v0")}

    def equations(self, fields: pf.Fields, d: pf.Calculus) -> pf.Terms:
        u, v = fields["u"], fields["v"]
        return {
            "u": {"rate": d.derivative(u, "t"), "velocity": -v},
            "v": {
                "rate": d.derivative(v, "t"),
                "tension": -(self.speed**2) * d.laplacian(u),
                "damping": self.damping * v,
            },
        }

    def longest_step(self) -> float:
        return 0.0025 / self.speed  # for the phase of the shortest waves, not for stability

    def solve(self, inputs: pf.Fields, grid: pf.Grid) -> dict[str, Any]:
        settings = (self.speed, self.damping, grid["t"].spacing, grid["t"].points)
        # Shards are solved side by side, so each call needs a folder of its own.
        with tempfile.TemporaryDirectory() as folder:
            start, frames = Path(folder, "start.npy"), Path(folder, "frames.npy")
            np.save(start, np.stack([inputs[name].numpy()[:, 0] for name in ("u0", "v0")]))
            subprocess.run([sys.executable, SOLVER, start, frames, *map(str, settings)], check=True)
            u, v = np.load(frames)
        return {"u": u, "v": v}

    def exact(self, grid: pf.Grid) -> dict[str, Any]:
        t, x, k = grid.coordinate("t"), grid.coordinate("x"), 2 * math.pi
        # A complex rate covers the overdamped case too.
        rate = -self.damping / 2 + complex(self.damping**2 / 4 - (self.speed * k) ** 2) ** 0.5
        wave = torch.exp(rate * t + 1j * k * x)
        u, v = wave.real, (rate * wave).real
        return {"u0": u[:, :1], "v0": v[:, :1], "u": u, "v": v}
