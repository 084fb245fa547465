"""From the keywords of a launch, or of `compile()`, to checked options."""

import operator
import warnings
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from ..core import knobs
from ..core.errors import LaunchError, UnsupportedError
from ..core.options import Options

_IGNORED = frozenset(
    {
        # Hints to other back ends, which never change a result.
        *("maxnreg", "launch_pdl", "enable_reflect_ftz", "ptx_version", "ptx_options"),
        *("num_consumer_groups", "num_buffers_warp_spec", "reg_dec_producer", "reg_inc_consumer"),
        *("waves_per_eu", "matrix_instr_nonkdim", "kpack", "schedule_hint", "num_cpu_threads"),
        # Switches of passes in Intel's.
        *("loop_distribute", "code_sinking", "reduce_variable_liveness", "optimize_epilogue"),
        *("split_barriers_scope", "use_barrier", "advanced_path", "one_matrix_per_load_for_bt"),
        *("enable_tile_load_linear_layout", "threads_per_warp", "warp_size"),
        # What the device decides here.
        *("arch", "backend_name", "generate_native_code", "extern_libs"),
        # These only have Triton refuse more, or be less exact.
        *("sanitize_overflow", "supported_fp8_dtypes", "allow_fp8e4nv", "allow_fp8e4b15"),
        *("deprecated_fp8_dtypes", "deprecated_fp8_dot_operand_dtypes"),
        *("allowed_dot_input_precisions", "max_num_imprecise_acc_default"),
    }
)
#: The one value that each may have, and what to do about another.
_ONLY_VALUE: dict[str, tuple[Any, str]] = {
    "num_ctas": (1, "Intel's devices have no clusters"),
    "cluster_dims": ((1, 1, 1), "Intel's devices have no clusters"),
    "ir_override": (None, "launch the result of compile(path) instead"),
    "instrumentation_mode": ("", "profile() times launches, and `interpret` checks accesses"),
    "default_dot_input_precision": ("tf32", "pass input_precision=, or set TRITON_F32_DEFAULT"),
}
_COOPERATIVE = "launch_cooperative_grid"
_GRF_MODES = {
    **{mode: mode for mode in ("default", "128", "256")},
    **{"auto": "default", "small": "128", "large": "256"},
}
OWN_OPTIONS = tuple(field.name for field in fields(Options))
OPTION_NAMES = frozenset({*OWN_OPTIONS, *_IGNORED, *_ONLY_VALUE, _COOPERATIVE})


def parse_options(given: Mapping[str, Any] | Options | None) -> Options:
    if isinstance(given, Options):
        return given
    chosen = {name: value for name, value in (given or {}).items() if value is not None}
    for name, value in chosen.items():
        if name not in OPTION_NAMES:
            raise LaunchError(f"there is no option {name!r}; there are {', '.join(OWN_OPTIONS)}")
        if name in _ONLY_VALUE:
            only, remedy = _ONLY_VALUE[name]
            if only != (tuple(value) if name == "cluster_dims" else value):
                raise UnsupportedError(f"{name}={value!r} is not supported", notes=[remedy])
    if chosen.get(_COOPERATIVE):
        risk = "programs need not all run at once, so one that waits for another may hang"
        warnings.warn(f"{_COOPERATIVE} has no effect: {risk}", stacklevel=1)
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
        debug=bool(chosen.get("debug")) or knobs.runtime.debug,
        enable_fp_fusion=bool(chosen.get("enable_fp_fusion", knobs.language.default_fp_fusion)),
        choose_warps=bool(chosen.get("choose_warps", "num_warps" not in chosen)),
    )


def _count(name: str, value: Any) -> int:
    if not hasattr(value, "__index__") or operator.index(value) < 0:
        raise LaunchError(f"{name} must be a whole number, but is {value!r}")
    return operator.index(value)
