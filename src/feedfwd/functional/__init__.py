"""The maths in plain torch: the reference for every fast path."""
