"""Keeping a large step's memory for the next step."""

import ctypes
import os
import platform

from ..config import Config
from ..data import Spec
from ..support.hardware import find_device

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # as in glibc's malloc.h
_LARGE_MAP = 16 * 2**20  # bytes; below this, glibc already reuses the blocks


def reuse_large_blocks(config: Config, spec: Spec) -> None:
    """glibc hands each large tensor back to the system, which must then zero its pages again at every step.

    This changes no result, but lasts as long as the process. So it is done only where it pays, and never against
    the user's own settings.
    """
    side = config.image_size or spec.image_shape[-1]
    pays = 4 * config.batch_size * config.width * side**2 >= _LARGE_MAP and find_device(config.device).type == "cpu"
    is_users = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if pays and not is_users and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 128 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 2000 * 2**20)
