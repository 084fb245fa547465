"""`torch.compile(model, backend="xdsl_xpu")`: Inductor writes Triton, and we compile it."""
