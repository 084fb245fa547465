"""The places where kernels run, and how a launch reaches each."""
