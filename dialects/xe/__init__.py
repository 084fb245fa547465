"""`xe`: what one lane can do. Both back ends lower to it, and its text is private.

Beside it, lane-level IR has `arith`, `math`, `scf`, the elementwise ops of `tt`, and `tt.func`,
`tt.call`, `tt.return`, `tt.assert` and the grid ops. Values are scalars or vectors of any length.
Pointers are i64 addresses: only kernel parameters have pointer types, for `tt.ptr_to_int`.
A mask here is one i1 for the whole op; the op does nothing where it is false.
"""

from .host import *  # noqa: F403
from .matrix import *  # noqa: F403
from .memory import *  # noqa: F403
from .registers import *  # noqa: F403
