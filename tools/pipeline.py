"""Pipelines as text: `canonicalize,configure{target=dg2 num-warps=8}`, to passes and back."""

import inspect
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import MISSING, dataclass, fields
from difflib import get_close_matches
from typing import Any, TypeVar, get_args, get_type_hints

from xdsl.passes import ModulePass

from ..core.targets import find_target
from ..passes import UPSTREAM, all_passes, find_pass
from .command import UsageError

T = TypeVar("T")

#: Each stage of the compiler, and what it leaves. `STAGE-pipeline` runs all up to its end.
STAGES = {
    "ttir": "clean tiles",
    "ttgir": "tiles with layouts",
    "planned": "tiles with planned accesses",
    "xe": "what one lane does",
    "spirv": "the spirv dialect",
}

_ITEM = re.compile(r"\s*(?:([\w.]+)\s*\(|([\w-]+)\s*(?:\{((?:[^{}]|\{[^{}]*\})*)\})?|(\))|,)\s*")
_OPTION = re.compile(r"""([\w-]+)(?:=(?:"([^"]*)"|'([^']*)'|(\S*)))?\s*""")
_ANCHORS = ("builtin.module", "tt.func", "any")
_OPTIONS = ("num_warps", "num_stages", "grf_mode")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class _Choices:
    """The options of a named pipeline."""

    target: str = "pvc"
    num_warps: int = 4
    num_stages: int = 2
    grf_mode: str = "default"
    emulated: bool = False


def parse_pipeline(text: str, left_out: list[str] | None = None) -> list[ModulePass]:
    """Nesting, as in `builtin.module(tt.func(cse))`, is allowed and changes nothing.

    With `left_out` the text is another compiler's: the passes and options that we lack go there.
    """
    passes: list[ModulePass] = []
    position = depth = 0
    while position < len(text.rstrip()):
        found = _ITEM.match(text, position)
        anchors = _ANCHORS if left_out is None or found is None else (found[1],)
        if found is None or (found[1] and found[1] not in anchors) or (found[4] and not depth):
            raise UsageError(f"cannot read the pipeline from {text[position:][:40]!r} on")
        depth += bool(found[1]) - bool(found[4])
        if found[2]:
            passes += make_passes(found[2], found[3] or "", left_out)
        position = found.end()
    if depth:
        raise UsageError(f"the pipeline {text!r} lacks a ')'")
    return passes


def make_passes(name: str, options: str, left_out: list[str] | None = None) -> list[ModulePass]:
    """What one name on a command line stands for."""
    given = _parse_options(name, options)
    if name.removesuffix("-pipeline") in STAGES.keys() - {name}:
        return _stages_up_to(name.removesuffix("-pipeline"), _configured(name, _Choices, given))
    if name == "convert-triton-to-tritongpu":
        return _to_layouts(given)
    if name in UPSTREAM:
        first, _, last = UPSTREAM[name].rpartition(",")
        return [*parse_pipeline(first), *make_passes(last, options, left_out)]
    if (kind := find_pass(name)) is None:
        if left_out is not None:
            left_out.append(name)
            return []
        close = get_close_matches(name, [known for known, _ in descriptions()], 3)
        hint = f"did you mean {' or '.join(close)}?" if close else "xpu-opt --help lists them"
        raise UsageError(f"there is no pass or option {name!r}", notes=[hint])
    if left_out is not None:
        for key in [key for key in given if key not in _defaults(kind)]:
            left_out.append(f"{name}{{{_dashed(key)}={given.pop(key)}}}")
    return [_configured(name, kind, given)]


def with_requirements(passes: list[ModulePass]) -> list[ModulePass]:
    """Starts with the passes that these require, unless one of them runs in time anyway."""
    missing, done = dict[str, None](), set[str]()
    for step in passes:
        missing |= {name: None for name in getattr(step, "requires", ()) if name not in done}
        done.add(step.name)
    return [*parse_pipeline(",".join(missing)), *passes]


def _stages_up_to(last: str, choices: _Choices) -> list[ModulePass]:
    from ..compiler.options import parse_options
    from ..compiler.pipelines import stages
    from ..passes.legality import VerifyStage

    options = parse_options({key: getattr(choices, key) for key in _OPTIONS})
    passes = make_passes("legalize", "")
    for stage in stages(find_target(choices.target), options, choices.emulated):
        passes += [*stage.passes, VerifyStage(stage.name)]
        if stage.name == last:
            return passes
    raise UsageError(f"the target {choices.target} has no stage {last!r}")


def _to_layouts(given: dict[str, str]) -> list[ModulePass]:
    """Upstream's pass also names the target, which is "xpu" there, and the sizes of a program."""
    from ..passes.configure import Configure

    if given.get("target", "").partition(":")[0] == "xpu":
        del given["target"]
    given.pop("enable_source_remat", None)  # we always rematerialize
    if given.pop("num_ctas", "1") != "1":
        raise UsageError("Xe has no clusters, so num-ctas must be 1")
    configure = _configured("convert-triton-to-tritongpu", Configure, given)
    return [configure, *parse_pipeline(UPSTREAM["convert-triton-to-tritongpu"])]


def _parse_options(name: str, text: str) -> dict[str, str]:
    text, position = text.strip(), 0
    given: dict[str, str] = {}
    while position < len(text):
        if (found := _OPTION.match(text, position)) is None:
            raise UsageError(f"cannot read the options of {name} from {text[position:]!r} on")
        value = next((part for part in found.groups()[1:] if part is not None), "true")
        given[found[1].replace("-", "_")], position = value, found.end()
    return given


def _configured(name: str, kind: type[T], given: Mapping[str, str]) -> T:
    known = _defaults(kind)
    values: dict[str, Any] = {}
    for key, text in given.items():
        if key not in known:
            have = ", ".join(map(_dashed, known)) or "none"
            raise UsageError(f"{name} has no option {_dashed(key)!r}; it has {have}")
        hint = get_type_hints(kind)[key]
        wanted = next((t for t in (bool, int, float) if t in (hint, *get_args(hint))), str)
        try:
            values[key] = _BOOLEANS[text.lower()] if wanted is bool else wanted(text)
        except (KeyError, ValueError):
            what = {"bool": "true or false", "int": "an integer"}.get(wanted.__name__, "a number")
            raise UsageError(f"{_dashed(key)} of {name} must be {what}, not {text!r}") from None
    for key in (key for key, default in known.items() if default is MISSING and key not in values):
        raise UsageError(f"{name} needs the option {_dashed(key)}")
    if (warps := values.get("num_warps", 1)) < 1 or warps.bit_count() != 1:
        raise UsageError(f"num-warps of {name} must be a power of two, not {warps}")
    if (lanes := values.get("threads_per_warp", 0)) not in (0, 8, 16, 32):
        raise UsageError(f"threads-per-warp of {name} must be 8, 16 or 32, not {lanes}")
    return kind(**values)


def _defaults(kind: Any) -> dict[str, Any]:
    return {field.name: field.default for field in fields(kind) if field.init}


def _dashed(key: str) -> str:
    return key.replace("_", "-")


def _options_text(values: Mapping[str, Any]) -> str:
    def shown(value: Any) -> str:
        text = "..." if value is MISSING else str(value)
        return text.lower() if isinstance(value, bool) else f"'{text}'" if " " in text else text

    return " ".join(f"{_dashed(key)}={shown(value)}" for key, value in values.items())


def pipeline_text(passes: Iterable[ModulePass]) -> str:
    def shown(step: ModulePass) -> str:
        defaults = _defaults(type(step))
        changed = {k: getattr(step, k) for k, v in defaults.items() if getattr(step, k) != v}
        return step.name + (f"{{{_options_text(changed)}}}" if changed else "")

    return ",".join(map(shown, passes))


def descriptions() -> Iterator[tuple[str, str]]:
    """Every name that a command line may use, with one line about it."""
    for kind in all_passes():
        options = _options_text(_defaults(kind))
        summary = (inspect.getdoc(kind) or "").partition("\n")[0]
        yield kind.name, summary + (f" [{options}]" if options else "")
    for stage, result in STAGES.items():
        options = _options_text(_defaults(_Choices))
        yield f"{stage}-pipeline", f"The compiler, as far as {result}. [{options}]"
    for name, ours in UPSTREAM.items():
        yield name, f"Upstream's name for {ours}."
