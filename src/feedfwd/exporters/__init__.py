"""A fitted model as an ONNX graph or as C.

`pipeline` and `networks` state the maths once, in the operations of `graph`. The ONNX and C
writers render those operations and know nothing of the families.
"""
