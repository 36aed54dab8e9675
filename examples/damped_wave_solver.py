"""Solve u_t = v, v_t = c² u_xx − γ v on the periodic unit interval. It needs only NumPy.

Usage: damped_wave_solver.py START.npy FRAMES.npy SPEED DAMPING STEP COUNT
START is (field, sample, x), and FRAMES is written as (field, sample, t, x).
"""

import sys

import numpy as np


def march(start: np.ndarray, speed: float, damping: float, step: float, count: int) -> np.ndarray:
    points = start.shape[-1]
    stiffness = (2 * np.pi * speed * np.fft.rfftfreq(points, 1 / points)) ** 2
    loss = step * damping / 2 + step**2 * stiffness / 4
    u, v = np.fft.rfft(start)
    frames = [start]
    for _ in range(count - 1):
        # The trapezoidal rule is stable at any step, so refining x alone is safe.
        new_v = ((1 - loss) * v - step * stiffness * u) / (1 + loss)
        u, v = u + step * (v + new_v) / 2, new_v
        frames.append(np.fft.irfft(np.stack([u, v]), points))
    return np.stack(frames, axis=2)


if __name__ == "__main__":
    source, target, speed, damping, step, count = sys.argv[1:]
    np.save(target, march(np.load(source), float(speed), float(damping), float(step), int(count)))
