"""Fast paths. The only place that imports numba or Triton, and only on first use."""
