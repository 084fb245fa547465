"""Other people's kernels, unchanged. `make test-external` installs them and runs this folder."""

import os
from unittest.mock import patch

import pytest
import torch
import xdsl_xpu
from stand_ins import standing_in_for_cuda
from xdsl_xpu.compiler.compilation import Compilation

os.environ["XPU_AUTOTUNE"] = "first"
xdsl_xpu.as_triton()
pytest.register_assert_rewrite("comparing")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name == "test_pvc_builds.py")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def cuda_stand_ins():
    with standing_in_for_cuda():
        yield


@pytest.fixture(scope="session", autouse=True)
def launched():
    """The source and the options of each distinct kernel that has been launched so far."""
    found, create = {}, Compilation.__init__

    def noting(self, source, target, options, *rest, **more):
        create(self, source, target, options, *rest, **more)
        found[self.source.hash(), repr(options)] = self.source, options

    with patch.object(Compilation, "__init__", noting):
        yield found.values()
