"""Makes the binaries of many checks on `simulate:` at once, which halves a campaign's time."""

from contextlib import contextmanager, suppress
from dataclasses import replace
from unittest import mock

import xdsl_xpu
from fuzz_checks import compiled
from xdsl_xpu.compiler import ocloc
from xdsl_xpu.compiler.compilation import Compilation
from xdsl_xpu.core.errors import TritonError
from xdsl_xpu.core.toolchain import run_tool, scratch_folder


def lowered_once(make):
    """Passes never ask for a target's name, so those with equal records get the same SPIR-V."""
    made = {}

    def binary_of(of):
        key = of.source.hash(), replace(of.target, name=""), of.options, of.emulated
        binary = made[key] = made.get(key) or make(of)
        return binary._replace(metadata=binary.metadata._replace(target=of.target.spec))

    return binary_of


def zebins_of(builds):
    """From one run of ocloc. One that fails is left out, to fail again in its own check."""
    files, lines = {}, []
    for n, (spirv, target) in enumerate(builds):
        files[f"{n}.spv"] = spirv
        options = f" -options {target.build_flags}" * bool(target.build_flags)
        names = f"-file {n}.spv -spirv_input -output {n} -output_no_suffix -out_dir built"
        lines.append(f"{names} -device {target.ocloc_device}{options}")
    with scratch_folder(files | {"list.txt": "\n".join(lines).encode()}) as folder:
        with suppress(TritonError):
            run_tool(["ocloc", "multi", "list.txt"], folder)
        return {builds[int(path.stem)]: path.read_bytes() for path in folder.glob("built/*.bin")}


@contextmanager
def built_together(cases):
    """Within it, the checks of these (text, name) find their binaries made."""
    with mock.patch.object(Compilation, "_load_or_make", lowered_once(Compilation._load_or_make)):
        builds = []
        for text, name in cases:
            if name.startswith("simulate:"):
                with suppress(TritonError):
                    builds.append((compiled(text, name).kernel, xdsl_xpu.get_device(name).target))
        zebins, build = zebins_of(builds) if builds else {}, ocloc.zebin_of
        with mock.patch.object(ocloc, "zebin_of", lambda *key: zebins.get(key) or build(*key)):
            yield
