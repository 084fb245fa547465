import json
import pickle
import shutil
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl
from launch_kit import add, finish, python, start
from xdsl_xpu.compiler import driver
from xdsl_xpu.core.options import Options
from xdsl_xpu.core.targets import find_target
from xdsl_xpu.dialects import tt
from xdsl_xpu.runtime.devices.physical import Gpu
from xdsl_xpu.tools import info, run

FIXTURE = Path(__file__).parent / "fixtures" / "dump-v1"
on_cpu = pytest.mark.devices("cpu")
on_interpreter = pytest.mark.devices("interpret")


@xpu.jit
def mixed(halves, alias, eights, out, bits, nan, brain, step):
    i = tl.arange(0, 4)
    tl.store(halves + i * step, tl.load(eights + i).to(tl.float16))
    tl.debug_barrier()
    tl.store(out + i, (tl.load(alias + i) + brain.to(tl.float32)).to(tl.bfloat16))
    tl.store(bits, nan.to(tl.uint32, bitcast=True))


def launch_mixed():
    halves = np.arange(10, 19, dtype=np.float16)
    eights = np.array([1.5, -2, 3, 448], ml_dtypes.float8_e4m3fn)
    out, nan = np.zeros(4, ml_dtypes.bfloat16), np.uint32(0x7FA00123).view(np.float32)
    brain = ml_dtypes.bfloat16(0.5)
    mixed[(1,)](halves[7::-2], halves[1:], eights, out, np.zeros(1, np.uint32), nan, brain, -2)


def check_mixed(outputs):
    assert outputs["halves"].tolist() == [1.5, -2, 3, 448]
    assert outputs["out"].tolist() == [448, 12.5, 3.5, 14.5]
    assert outputs["bits"].tolist() == [0x7FA00123] and len(outputs) == 3


def xpu_run(*arguments):
    return run.main(list(map(str, arguments)))


def test_a_dump_replays_on_another_device(device, tmp_path):
    with xpu.dump_launches(tmp_path / "dumps"):
        launch_mixed()
    launch_mixed()
    (dump,) = (tmp_path / "dumps").iterdir()
    assert (dump / "kernel.spv").exists() == (device != "interpret")
    other = "interpret" if device == "cpu" else "cpu"
    assert xpu_run(dump, "--device", other, "-o", tmp_path / "out", "--repeat", 2) == 0
    check_mixed({path.stem: np.load(path) for path in (tmp_path / "out").iterdir()})


def test_a_dump_of_version_1_replays(device, tmp_path, capsys):
    assert xpu_run(FIXTURE, "-o", tmp_path / "out.npz", "--compare", "interpret") == 0
    check_mixed(dict(np.load(tmp_path / "out.npz")))
    assert "the outputs agree" in capsys.readouterr().out


@on_cpu
def test_a_launch_that_ends_its_process_is_saved_first(device, tmp_path):
    script = """
        import numpy as np, launch_kit
        launch_kit.copy[(1,)](np.zeros(1), np.zeros(1), 2, 1 << 45, 0)
    """
    with pytest.raises(AssertionError):
        python(tmp_path, script, XPU_DUMP_DIR="dumps", XPU_DEVICE=device)
    command = [
        "-c",
        "from xdsl_xpu.tools.run import main; exit(main())",
        "dumps",
        "--device=interpret",
    ]
    assert "launch_kit.py" in finish(start(command, tmp_path), status=1)[1]


def test_the_variable_holds_before_and_after_a_block_with_another_folder(tmp_path):
    script = f"""
        import numpy as np, xdsl_xpu
        from xdsl_xpu.tools import run

        run.main([{str(FIXTURE)!r}, "--repeat=1"])
        with xdsl_xpu.dump_launches("inner"):
            from launch_kit import copy, put

            put[1,](x := np.zeros(1), 1.0)
        copy[1,](x, x, 1, 1, 1)
    """
    python(tmp_path, script, XPU_DUMP_DIR="outer", XPU_DEVICE="interpret")
    inner, outer = (list((tmp_path / name).iterdir()) for name in ("inner", "outer"))
    assert [dump.name[:3] for dump in inner] == ["put"] and len(outer) == 2


def edited(change):
    def edit(dump):
        manifest = json.loads((dump / "launch.json").read_text())
        change(manifest)
        (dump / "launch.json").write_text(json.dumps(manifest))

    return edit


def truncated(name):
    return lambda dump: (dump / name).write_bytes((dump / name).read_bytes()[:130])


def pickled(dump):
    np.save(dump / "memory0.npy", np.array([print], object), allow_pickle=True)
    edited(lambda manifest: manifest.pop("crc32"))(dump)


@on_interpreter
@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (truncated("launch.json"), "this file is damaged"),
        (truncated("memory0.npy"), "memory0.npy does not match its checksum"),
        (truncated("kernel.spv"), "kernel.spv does not match its checksum"),
        (truncated("kernel.ttir"), "kernel.ttir:"),
        (lambda dump: (dump / "memory1.npy").unlink(), "cannot read"),
        (lambda dump: (dump / "launch.json").unlink(), "is not a dump"),
        (pickled, "allow_pickle"),
        (edited(lambda m: m.update(version=2)), "has version 2"),
        (edited(lambda m: m.pop("grid")), "lacks 'grid'"),
        (edited(lambda m: m.update(grid=[-1])), "the grid must be"),
        (edited(lambda m: m["arguments"].pop()), "takes 8 arguments, but got 7"),
        (edited(lambda m: m["arguments"][0].update(shape=[99])), "outside its memory"),
        (edited(lambda m: m["arguments"][-1].update(bits="0x123456789")), "is damaged"),
        (edited(lambda m: m["memories"][0].update(file="../x.npy")), "not the name of a file"),
    ],
)
def test_a_damaged_dump_gets_a_clear_error(device, tmp_path, capsys, damage, complaint):
    damage(dump := shutil.copytree(FIXTURE, tmp_path / "dump"))
    assert xpu_run(dump) == 1
    assert complaint in capsys.readouterr().err


@dataclass(frozen=True)
class DropLastStore:
    name = "drop-last-store"

    def apply(self, context, module):
        *_, last = (op for op in module.walk() if isinstance(op, tt.StoreOp))
        last.detach()
        last.erase()


@pytest.mark.devices("emulate:pvc")
def test_bisect_names_the_pass(device, capsys, monkeypatch):
    assert xpu_run(FIXTURE, "--bisect") == 0
    assert "no tile-level pass for pvc" in capsys.readouterr().out
    first, second, *rest = driver.stages(find_target("pvc"), Options())
    spoiled = second._replace(passes=(second.passes[0], DropLastStore(), *second.passes[1:]))
    monkeypatch.setattr(driver, "stages", lambda *_: [first, spoiled, *rest])
    assert xpu_run(FIXTURE, "--bisect") == 1
    shown = capsys.readouterr().out
    assert "is drop-last-store" in shown and "bits: 1 of 1 elements differ" in shown


@pytest.fixture
def intel_dump(tmp_path):
    """Laid out as Intel's backend does it, around a kernel of our own."""
    torch = pytest.importorskip("torch")
    signature = dict.fromkeys(["x", "y", "out"], "*fp32") | {"n": "i32"}
    kernel = xpu.compile(xpu.ASTSource(add, signature), "pvc:no_predicated_io", {"num_warps": 4})
    (tmp_path / "add.spv").write_bytes(kernel.kernel)
    (tmp_path / "add.ttir").write_text(kernel.asm["ttir"])
    tensors = [torch.arange(32.0), torch.ones(32), torch.zeros(32)]
    arguments = []
    for number, tensor in enumerate(tensors):
        torch.save(tensor, tmp_path / f"tensor_{number}.pt")
        arguments.append({"name": f"tensor_{number}", "type": "tensor", "ctype": "*fp32"})
    arguments.append({"name": "scalarArg_0", "type": "scalar", "value": 30, "ctype": "i32"})
    manifest = {"gridX": 2, "gridY": 1, "gridZ": 1, "num_warps": 4, "threads_per_warp": 16}
    manifest |= {"shared_memory": 0, "kernel_name": "add", "spv_name": "add.spv", "build_flags": ""}
    (tmp_path / "args_data.json").write_text(json.dumps(manifest | {"argument_list": arguments}))
    return tmp_path


@on_cpu
def test_intels_dumps(device, intel_dump, capsys):
    as_a_gpu = Gpu("gpu:0", xpu.get_device().hardware, find_target("pvc"))
    for where, ran in [(device, "the IR in"), (as_a_gpu, "the SPIR-V in")]:
        with xpu.use_device(where):
            assert xpu_run(intel_dump, "-o", intel_dump / "out.npz") == 0
        assert ran in capsys.readouterr().out
        assert np.load(intel_dump / "out.npz")["tensor_2"].tolist() == [*range(1, 31), 0, 0]
    truncated("add.spv")(intel_dump)
    with xpu.use_device(as_a_gpu):
        assert xpu_run(intel_dump) == 1
    assert "not a whole SPIR-V module" in capsys.readouterr().err
    (intel_dump / "tensor_0.pt").write_bytes(pickle.dumps(Path("not a tensor"), protocol=2))
    assert xpu_run(intel_dump) == 1
    assert "tensor_0.pt is not a plain tensor" in capsys.readouterr().err


def test_xpu_info_checks_the_device(device, capsys):
    assert info.main(["--check"]) == 0
    shown = capsys.readouterr().out
    assert shown.count(" ok\n") == 3 and "Launches run on " + device in shown and "xdsl " in shown
