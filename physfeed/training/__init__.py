"""One training loop, and the objectives and stages that make each method."""
