"""From the keywords of a launch, or of `compile()`, to checked options."""

import operator
import os
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from ..core.errors import LaunchError, UnsupportedError
from ..core.options import Options

# Hints to other back ends, which never change a result.
_IGNORED = frozenset(
    {
        *("maxnreg", "launch_pdl", "sanitize_overflow", "enable_reflect_ftz", "extern_libs"),
        *("waves_per_eu", "matrix_instr_nonkdim", "kpack", "schedule_hint", "num_cpu_threads"),
        *("threads_per_warp", "warp_size", "generate_native_code", "max_num_imprecise_acc_default"),
    }
)
_ONLY_VALUE = {"num_ctas": 1, "launch_cooperative_grid": False, "ir_override": None}
_GRF_MODES = {
    **{mode: mode for mode in ("default", "128", "256")},
    **{"auto": "default", "small": "128", "large": "256"},
}
OWN_OPTIONS = tuple(field.name for field in fields(Options))
OPTION_NAMES = frozenset({*OWN_OPTIONS, *_IGNORED, *_ONLY_VALUE})


def switch(variable: str) -> bool:
    """Whether an environment variable is set to yes."""
    return os.environ.get(variable, "").lower() in ("1", "true", "yes", "on")


def parse_options(given: Mapping[str, Any] | Options | None) -> Options:
    if isinstance(given, Options):
        return given
    chosen = {name: value for name, value in (given or {}).items() if value is not None}
    for name, value in chosen.items():
        if name not in OPTION_NAMES:
            raise LaunchError(f"there is no option {name!r}; there are {', '.join(OWN_OPTIONS)}")
        if name in _ONLY_VALUE and value != _ONLY_VALUE[name]:
            raise UnsupportedError(f"{name}={value!r} is not supported on Intel devices")
    usual = Options()
    warps = _count("num_warps", chosen.get("num_warps", usual.num_warps))
    if warps.bit_count() != 1:
        raise LaunchError(f"num_warps must be a power of two, but is {warps}")
    mode = str(chosen.get("grf_mode", usual.grf_mode))
    if mode not in _GRF_MODES:
        raise LaunchError(f"grf_mode is {mode!r}, but must be one of {', '.join(_GRF_MODES)}")
    return Options(
        num_warps=warps,
        num_stages=_count("num_stages", chosen.get("num_stages", usual.num_stages)),
        grf_mode=_GRF_MODES[mode],
        debug=bool(chosen.get("debug")) or switch("TRITON_DEBUG"),
        enable_fp_fusion=bool(chosen.get("enable_fp_fusion", usual.enable_fp_fusion)),
    )


def _count(name: str, value: Any) -> int:
    if not hasattr(value, "__index__") or operator.index(value) < 0:
        raise LaunchError(f"{name} must be a whole number, but is {value!r}")
    return operator.index(value)
