"""Runs last, on what the other tests have launched."""

import xdsl_xpu
from xdsl_xpu.compiler import cache


def test_every_launched_kernel_builds_for_pvc(launched, ocloc, subtests):
    assert launched, "run this with the tests that launch kernels, in one process"
    for number, (source, options) in enumerate(list(launched)):
        with subtests.test(source.name, number=number):
            spirv = xdsl_xpu.compile(source, "pvc", options).kernel
            if not cache.load(key := cache.digest("builds", "pvc", spirv)):
                ocloc.validate(spirv)
                assert ocloc.build(spirv, "pvc").zebin
                cache.store(key, b"yes")
