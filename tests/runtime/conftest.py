import pytest
from xdsl_xpu.compiler import driver


@pytest.fixture
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XPU_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(monkeypatch):
    """The target of each binary that this process makes from here on."""
    made, make = [], driver.make_binary

    def counted(module, target, *rest):
        made.append(target)
        return make(module, target, *rest)

    monkeypatch.setattr(driver, "make_binary", counted)
    return made
