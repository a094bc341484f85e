"""Running tasks elsewhere: on the processes, threads or Dask cluster that joblib is set to.

`dispatch` hands out the tasks. A `channel` takes to the workers what all tasks share, and the word
to stop. `cluster` is the channel for Dask, and the only part that imports it.
"""
