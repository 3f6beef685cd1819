"""The allocator is changed for large steps only. The change lasts, so it is tried in a process of its own."""

import os
import platform
import subprocess
import sys

import pytest

PROGRAM = """
import os, psutil
from c2asr_lib.data import Spec
from c2asr_lib.training.allocator import reuse_large_blocks
from c2asr_lib.training.resolve import configure

def keeps_a_freed_block(preset):
    reuse_large_blocks(configure("finetune", preset, {"device": "cpu"}), Spec((3, 32, 32), (), (), (0,), (1,)))
    before = psutil.Process().memory_info().rss
    bytearray(b"x") * 100_000_000
    return psutil.Process().memory_info().rss - before > 50_000_000

print(keeps_a_freed_block("laptop"))
os.environ["MALLOC_ARENA_MAX"] = "2"
print(keeps_a_freed_block("paper"))
del os.environ["MALLOC_ARENA_MAX"]
print(keeps_a_freed_block("paper"))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is changed")
def test_freed_memory_is_kept_only_for_large_steps_and_never_against_the_users_settings():
    untuned = {name: value for name, value in os.environ.items() if not name.startswith(("MALLOC_", "GLIBC_"))}
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], env=untuned, text=True)
    assert printed.split() == ["False", "False", "True"]
