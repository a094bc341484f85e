"""From data or a fitted KAN to a formula.

- The form searched: `expression`, with `algebra` to rewrite it and `fitting` and `snapping` for
  its constants. `noise` judges its errors, and `matrices` is the linear algebra.
- Proposers: `linear`, `growth` (by `moves` and `shapes` at `sites`) and `edges` (of a `network`),
  which draw on `library` and `curves`.
- The search: `discovery` splits the `rows`, runs `search`, and ends with `style` and `polish`.
  `search` plans each `epoch`, which grows a `pool` of formulas, and `relay` has it run.
- The result: a `tree`, which `module` evaluates and `formula` prints. These three need no numba.
"""
