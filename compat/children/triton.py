"""Found as `triton` by the processes that a program starts under `python -m xdsl_xpu`."""

import sys
from importlib import import_module

del sys.modules[__name__]
import_module("xdsl_xpu").as_triton()
