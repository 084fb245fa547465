"""The part of SPIR-V that we write: opcodes, enumerants, and what each needs declared."""

from typing import NamedTuple


class Instruction(NamedTuple):
    """`layout` orders the words after the result; literals that it leaves out come last.

    `%` is an operand, `*` all that remain, `#` a literal, and `c` a literal as an i32 constant.
    """

    opcode: int
    layout: str = "*"
    capability: str | None = None


def _numbered(text: str) -> dict[str, int]:
    """Reads "a=4 b c=9" as a C enum would: 4, 5 and 9."""
    found: dict[str, int] = {}
    number = -1
    for word in text.split():
        name, _, given = word.partition("=")
        number = found[name] = int(given, 0) if given else number + 1
    return found


def _group(text: str, layout: str = "*", capability: str | None = None) -> dict[str, Instruction]:
    return {name: Instruction(n, layout, capability) for name, n in _numbered(text).items()}


#: The instructions of a function's body. Each is an op of the dialect.
INSTRUCTIONS = (
    _group(
        """Load=61 Store PtrAccessChain=67 InBoundsPtrAccessChain=70 VectorExtractDynamic=77
        VectorInsertDynamic VectorShuffle CompositeConstruct CompositeExtract ConvertFToU=109
        ConvertFToS ConvertSToF ConvertUToF UConvert SConvert FConvert ConvertPtrToU=117
        ConvertUToPtr=120 Bitcast=124 FNegate=127 IAdd FAdd ISub FSub IMul FMul UDiv SDiv FDiv UMod
        SRem FRem=140 Ordered=162 Unordered LogicalEqual LogicalNotEqual LogicalOr
        LogicalAnd LogicalNot Select IEqual INotEqual UGreaterThan SGreaterThan UGreaterThanEqual
        SGreaterThanEqual ULessThan SLessThan ULessThanEqual SLessThanEqual FOrdEqual FUnordEqual
        FOrdNotEqual FUnordNotEqual FOrdLessThan FUnordLessThan FOrdGreaterThan FUnordGreaterThan
        FOrdLessThanEqual FUnordLessThanEqual FOrdGreaterThanEqual FUnordGreaterThanEqual
        ShiftRightLogical=194 ShiftRightArithmetic ShiftLeftLogical BitwiseOr BitwiseXor BitwiseAnd
        LoopMerge=246 Branch=249 BranchConditional Return=253 ReturnValue"""
    )
    | _group("ControlBarrier=224", "ccc")
    | _group("MemoryBarrier=225", "cc")
    | _group(
        """AtomicLoad=227 AtomicStore AtomicExchange AtomicIAdd=234 AtomicSMin=236 AtomicUMin
        AtomicSMax AtomicUMax AtomicAnd AtomicOr AtomicXor AtomicFAddEXT=6035""",
        "%cc*",
    )
    | _group("AtomicCompareExchange=230", "%ccc*")
    | _group("GroupNonUniformShuffle=345 GroupNonUniformShuffleXor", "c*", "GroupNonUniformShuffle")
    | _group(
        """GroupNonUniformIAdd=349 GroupNonUniformFAdd GroupNonUniformIMul GroupNonUniformFMul
        GroupNonUniformSMin GroupNonUniformUMin GroupNonUniformFMin GroupNonUniformSMax
        GroupNonUniformUMax GroupNonUniformFMax GroupNonUniformBitwiseAnd GroupNonUniformBitwiseOr
        GroupNonUniformBitwiseXor""",
        "c#*",
        "GroupNonUniformArithmetic",
    )
    | _group(
        "SubgroupBlockReadINTEL=5575 SubgroupBlockWriteINTEL", "*", "SubgroupBufferBlockIOINTEL"
    )
    | _group("ConvertFToBF16INTEL=6116 ConvertBF16ToFINTEL", "*", "BFloat16ConversionINTEL")
    | _group("PredicatedLoadINTEL=6258 PredicatedStoreINTEL", "*", "PredicatedIOINTEL")
    | _group(
        "Subgroup2DBlockLoadINTEL=6231 Subgroup2DBlockPrefetchINTEL=6234 Subgroup2DBlockStoreINTEL",
        "cccc*",
        "Subgroup2DBlockIOINTEL",
    )
    | _group("Subgroup2DBlockLoadTransformINTEL=6232", "cccc*", "Subgroup2DBlockTransformINTEL")
    | _group("Subgroup2DBlockLoadTransposeINTEL=6233", "cccc*", "Subgroup2DBlockTransposeINTEL")
    | _group(
        "SubgroupMatrixMultiplyAccumulateINTEL=6237", "c*", "SubgroupMatrixMultiplyAccumulateINTEL"
    )
)

#: The instructions that the binary writer makes up by itself.
STRUCTURE = _numbered(
    """Undef=1 Name=5 String=7 Line Extension=10 ExtInstImport ExtInst MemoryModel=14 EntryPoint
    ExecutionMode Capability TypeVoid=19 TypeBool TypeInt TypeFloat TypeVector TypeArray=28
    TypePointer=32 TypeFunction ConstantTrue=41 ConstantFalse Constant ConstantComposite
    ConstantNull=46 Function=54 FunctionParameter FunctionEnd FunctionCall Variable=59 Decorate=71
    Phi=245 Label=248 ConstantFunctionPointerINTEL=5600 FunctionPointerCallINTEL"""
)

#: The functions of OpenCL.std that take and give only numbers, printf and prefetch.
OPENCL = _numbered(
    """acos acosh acospi asin asinh asinpi atan atan2 atanh atanpi atan2pi cbrt ceil copysign cos
    cosh cospi erfc erf exp exp2 exp10 expm1 fabs fdim floor fma fmax fmin fmod hypot=32 ilogb ldexp
    lgamma log=37 log2 log10 log1p logb mad maxmag minmag nextafter=47 pow pown powr remainder
    rint=53 rootn round rsqrt sin sinh=59 sinpi sqrt tan tanh tanpi tgamma trunc native_cos=81
    native_divide native_exp native_exp2 native_exp10 native_log native_log2 native_log10
    native_powr native_recip native_rsqrt native_sin native_sqrt native_tan fclamp s_abs=141
    s_abs_diff s_add_sat u_add_sat s_hadd u_hadd s_rhadd u_rhadd s_clamp u_clamp clz ctz s_max=156
    u_max s_min u_min s_mul_hi rotate s_sub_sat u_sub_sat popcount=166 s_mad24 u_mad24 s_mul24
    u_mul24 printf=184 prefetch bitselect u_abs_diff=202 u_mul_hi"""
)

#: Enumerants of every kind. A literal may join several bits with "|".
ENUMERANTS = _numbered(
    """None=0
    UniformConstant=0 Input Workgroup=4 CrossWorkgroup Function=7 CodeSectionINTEL=5605
    CrossDeviceScope=0 DeviceScope WorkgroupScope SubgroupScope
    Relaxed=0 Acquire=2 Release=4 AcquireRelease=8 WorkgroupMemory=0x100 CrossWorkgroupMemory=0x200
    Volatile=1 Aligned Nontemporal=4 Reduce=0 ClusteredReduce=3 DontUnroll=2 DontInline=2
    NumWorkgroups=24 WorkgroupId=26 SubgroupId=40 SubgroupLocalInvocationId
    BuiltIn=11 Constant=22 SaturatedConversion=28 FPRoundingMode=39 LinkageAttributes=41
    Alignment=44 NoSignedWrap=4469
    SaturatedToLargestFloat8NormalConversionEXT=4216 UserSemantic=5635 CacheControlLoadINTEL=6442
    CacheControlStoreINTEL RTZ=1 Import=1 Float8E4M3EXT=4214 Float8E5M2EXT
    Uncached=0 Cached LoadStreaming WriteThrough=1 WriteBack StoreStreaming
    Kernel=6 Physical64=2 OpenCL=2 LocalSize=17 VecTypeHint=30 ContractionOff SubgroupSize=35
    ASigned=1 BSigned CBFloat16=4 ResultBFloat16=8 AInt8=0x10 BInt8=0x20 ATF32=0x100 BTF32=0x200
    AFloat16=0x400 BFloat16=0x800 ABFloat16=0x1000 BBFloat16=0x2000 AE4M3=0x4000 BE4M3=0x8000
    AE5M2=0x10000 BE5M2=0x20000 AE2M1=0x40000 BE2M1=0x80000 AScaleE8M0=0x100000
    BScaleE8M0=0x200000"""
)

#: Each capability's number, and the extension that defines it.
CAPABILITIES: dict[str, tuple[int, str]] = {
    name: (number, extension)
    for extension, names in {
        "": """Addresses=4 Linkage Kernel Vector16 Float16=9 Float64 Int64 Int64Atomics Int16=22
            Int8=39 SubgroupDispatch=58 GroupNonUniformArithmetic=63
            GroupNonUniformShuffle=65 GroupNonUniformClustered=67""",
        "SPV_EXT_float8": "Float8EXT=4212",
        "SPV_EXT_shader_atomic_float_add": "AtomicFloat32AddEXT=6033 AtomicFloat64AddEXT",
        "SPV_EXT_shader_atomic_float16_add SPV_EXT_shader_atomic_float_add": (
            "AtomicFloat16AddEXT=6095"
        ),
        "SPV_INTEL_subgroups": "SubgroupBufferBlockIOINTEL=5569",
        "SPV_INTEL_bfloat16_conversion": "BFloat16ConversionINTEL=6115",
        "SPV_INTEL_2d_block_io": (
            "Subgroup2DBlockIOINTEL=6228 Subgroup2DBlockTransformINTEL "
            "Subgroup2DBlockTransposeINTEL"
        ),
        "SPV_INTEL_subgroup_matrix_multiply_accumulate": (
            "SubgroupMatrixMultiplyAccumulateINTEL=6236"
        ),
        "SPV_INTEL_function_pointers": "FunctionPointersINTEL=5603",
        "SPV_INTEL_predicated_io": "PredicatedIOINTEL=6257",
        "SPV_INTEL_cache_controls": "CacheControlsINTEL=6441",
    }.items()
    for name, number in _numbered(names).items()
}

#: The enumerants that need a capability.
NEEDS = {
    "ClusteredReduce": "GroupNonUniformClustered",
    "CacheControlLoadINTEL": "CacheControlsINTEL",
    "CacheControlStoreINTEL": "CacheControlsINTEL",
    "CodeSectionINTEL": "FunctionPointersINTEL",
    "LinkageAttributes": "Linkage",
    "SubgroupSize": "SubgroupDispatch",
    "Float8E4M3EXT": "Float8EXT",
    "Float8E5M2EXT": "Float8EXT",
}


def value_of(literal: int | str) -> int:
    if isinstance(literal, int):
        return literal
    return sum(ENUMERANTS[name] for name in literal.split("|"))
