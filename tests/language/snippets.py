"""Makes a kernel of a few statements, which may use the names in `HEAD`."""

import linecache
import textwrap

import xdsl_xpu as triton
import xdsl_xpu.language as tl
from xdsl_xpu.language.extra import libdevice
from xdsl_xpu.language.frontend import build_module

HEAD = """\
def kernel(p, half, byte, fixed: tl.const, n):
    i = tl.arange(0, 64); a = tl.zeros((16, 64), tl.float16); b = a.T; packed = a.to(tl.uint8)
"""
SIGNATURE = {"p": "*fp32", "half": "*fp16", "byte": "*i8", "fixed": "*i32", "n": "i32"}


@triton.jit
def endless(x):
    return endless(x + 1)


def kernel_of(body):
    source, name = HEAD + textwrap.indent(body, "    ") + "\n", "<kernel>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    namespace = {"__name__": __name__, "tl": tl, "libdevice": libdevice, "endless": endless}
    exec(compile(source, name, "exec"), namespace)
    return triton.jit(namespace["kernel"])


def build(body):
    return build_module(kernel_of(body), SIGNATURE)
