"""What the equations say about a field: residual, correction, estimate and bound."""
