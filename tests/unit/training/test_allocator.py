"""The allocator is changed for large steps only."""

import os
from types import SimpleNamespace

import pytest
from helpers import SPEC

from c2asr_lib.training import allocator
from c2asr_lib.training.resolve import configure


@pytest.mark.parametrize(
    ("preset", "environment", "library", "changed"),
    [
        ("paper", {}, "glibc", True),
        ("laptop", {}, "glibc", False),
        ("paper", {"MALLOC_ARENA_MAX": "2"}, "glibc", False),
        ("paper", {}, "", False),
    ],
)
def test_when_it_is_changed(preset, environment, library, changed, monkeypatch):
    config, calls = configure("finetune", preset, {"device": "cpu", "image_size": 32 if preset == "paper" else 16}), []
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.setattr(allocator.platform, "libc_ver", lambda: (library, ""))
    monkeypatch.setattr(allocator.ctypes, "CDLL", lambda _: SimpleNamespace(mallopt=lambda *pair: calls.append(pair)))
    allocator.reuse_large_blocks(config, SPEC)
    assert bool(calls) == changed
