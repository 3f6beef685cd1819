import pytest
import torch
from hypothesis import settings

from c2asr_lib.data.sources import cifar

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def small_cifar(monkeypatch):
    """Make the reader expect the files that `write_cifar` writes."""
    monkeypatch.setattr(cifar, "IMAGES_PER_FILE", 20)


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("C2ASR_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
