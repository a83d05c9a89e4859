import os
import sys
from pathlib import Path

import promptplan
import pytest

# The tests share the example's stand-in for a provider.
sys.path.append(str(Path(__file__).parents[1] / "examples"))
# The adapters' tests share a scenario, and the provider that judges it.
sys.path.append(str(Path(__file__).parents[3] / "tests/frameworks"))


@pytest.fixture
def write(tmp_path):
    """Saves a project's one file, as an editor would, and returns its folder."""
    folder = tmp_path / "project"
    folder.mkdir()

    def write(kdl):
        (tmp_path / "draft").write_text(kdl, encoding="utf-8")
        (tmp_path / "draft").replace(folder / "main.kdl")
        return folder

    return write


@pytest.fixture
def load(write):
    return lambda kdl, **options: promptplan.load(write(kdl), **options)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def provider():
    """Four providers' APIs on loopback. They give the scenario's replies, unless `script` is set."""
    from provider import Provider

    if not (binary := os.environ.get("PROMPTPLAN_BINARY")):
        pytest.skip("PROMPTPLAN_BINARY does not name the command")
    with Provider(binary) as served:
        yield served
