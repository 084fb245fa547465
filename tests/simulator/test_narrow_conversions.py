"""cri's instructions for fp8 and fp4 against ml_dtypes, on every value, from handwritten SPIR-V."""

import ml_dtypes
import numpy as np
import pytest
from opencl_kit import launch
from xdsl_xpu.core.targets import TARGETS
from xdsl_xpu.core.toolchain import run_tool, scratch_folder
from xdsl_xpu.simulator import Kernel

#: The operands of each type's OpTypeFloat, as numbers, since spirv-as cannot name all encodings.
TYPES = {
    "f16": (np.float16, 16),
    "bf16": (ml_dtypes.bfloat16, 16, 0),
    "e4m3": (ml_dtypes.float8_e4m3fn, 8, 4214),
    "e5m2": (ml_dtypes.float8_e5m2, 8, 4215),
    "e2m1": (ml_dtypes.float4_e2m1fn, 4, 6214),
}
#: Each work-item converts eight values, which it loads and stores as words.
MODULE = """
OpCapability Addresses
OpCapability Kernel
OpCapability Int64
OpCapability Float16
OpCapability Vector16
OpCapability BFloat16TypeKHR
OpCapability Float8EXT
OpCapability !6212
OpExtension "SPV_KHR_bfloat16"
OpExtension "SPV_EXT_float8"
OpExtension "SPV_INTEL_float4"
OpMemoryModel Physical64 OpenCL
OpEntryPoint Kernel %convert "convert" %ids
OpDecorate %ids BuiltIn GlobalInvocationId
%void = OpTypeVoid
%long = OpTypeInt 64 0
%longs = OpTypeVector %long 3
%input = OpTypePointer Input %longs
%words4 = OpTypeInt 32 0
%words8 = OpTypeVector %words4 2
%words16 = OpTypeVector %words4 4
OpUnknown(22, {source[0]}) %source {source[1]}
OpUnknown(22, {result[0]}) %result {result[1]}
%sources = OpTypeVector %source 8
%results = OpTypeVector %result 8
%from = OpTypePointer CrossWorkgroup %words{source[2]}
%to = OpTypePointer CrossWorkgroup %words{result[2]}
%signature = OpTypeFunction %void %from %to
%ids = OpVariable %input Input
%convert = OpFunction %void None %signature
%x = OpFunctionParameter %from
%out = OpFunctionParameter %to
%entry = OpLabel
%id3 = OpLoad %longs %ids
%id = OpCompositeExtract %long %id3 0
%own_x = OpInBoundsPtrAccessChain %from %x %id
%own_out = OpInBoundsPtrAccessChain %to %out %id
%loaded = OpLoad %words{source[2]} %own_x
%given = OpBitcast %sources %loaded
%converted = OpFConvert %results %given
%stored = OpBitcast %words{result[2]} %converted
OpStore %own_out %stored
OpReturn
OpFunctionEnd
"""


def declared(name):
    _, *operands = TYPES[name]
    return 2 + len(operands), " ".join(f"!{each}" for each in operands), operands[0]


@pytest.mark.parametrize(
    ("source", "result", "instruction"),
    [
        ("e2m1", "f16", "shfl.idx4"),
        ("f16", "e2m1", "dnscl.hftoe2m1"),
        ("f16", "e4m3", ":hf8"),
        *(
            pytest.param(*case, marks=pytest.mark.wide)
            for case in [
                ("e2m1", "bf16", "shfl.idx4"),
                ("bf16", "e2m1", "dnscl.bftoe2m1"),
                ("f16", "e5m2", ":bf8"),
                ("e4m3", "f16", ":hf8"),
                ("e5m2", "f16", ":bf8"),
            ]
        ),
    ],
)
def test_every_value(ocloc, source, result, instruction):
    text = MODULE.format(source=declared(source), result=declared(result))
    with scratch_folder({"k.spvasm": text.encode()}) as folder:
        run_tool(["spirv-as", "--target-env", "spv1.4", "k.spvasm", "-o", "k.spv"], folder)
        kernel = Kernel(ocloc.zebin_of((folder / "k.spv").read_bytes(), TARGETS["cri"]), "cri")
    (source_type, source_bits, *_), (result_type, result_bits, *_) = TYPES[source], TYPES[result]

    def nibbles(pairs):
        return np.stack([pairs & 15, pairs >> 4], -1).ravel()

    x = np.arange(1 << 16, dtype=np.uint16) if source_bits == 16 else np.arange(256, dtype=np.uint8)
    values = (nibbles(x) if source_bits == 4 else x).view(source_type)
    out = np.zeros(values.size * result_bits // 8, np.uint8)
    execution = launch(kernel, values.size // 8 // 32, 32, x, out)
    assert any(instruction in str(each) for each in execution.visits)

    found = (nibbles(out) if result_bits == 4 else out).view(result_type).astype(np.float32)
    with np.errstate(all="ignore"):
        expected = values.astype(np.float32).astype(result_type).astype(np.float32)
        numbers = ~np.isnan(values)
    compared = numbers if result == "e2m1" else slice(None)  # which has no NaN
    np.testing.assert_array_equal(found[compared], expected[compared])
    signed = numbers & ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(found[signed]), np.signbit(expected[signed]))
