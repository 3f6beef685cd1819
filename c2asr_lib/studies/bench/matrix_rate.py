"""How quickly the machine multiplies large matrices. The kit's steps are reported as a share of that rate."""

import time

import torch
import torch.nn.functional as F

_SMALLEST, _LARGEST = 256, 8192


def matrix_rate(device: torch.device, dtype: torch.dtype, seconds: float) -> float:
    """FLOPs a second in the quickest of ten square products, which are made large enough to take `seconds`."""
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")  # TF32, which CUDA's convolutions use by default

    def quickest(size: int, tries: int) -> float:
        left, right, product = torch.randn(3, size, size, dtype=dtype, device=device)
        # A 1×1 convolution is the same product from another library, which on AMD processors is much quicker.
        maps, kernels = left.view(-1, 4, 4, size).permute(0, 3, 1, 2), right[:, :, None, None]
        times = []
        for multiply in [lambda: torch.mm(left, right, out=product), lambda: F.conv2d(maps, kernels)] * tries:
            synchronise(device)
            started = time.perf_counter()
            multiply()
            synchronise(device)
            times.append(time.perf_counter() - started)
        return min(times)

    size = _SMALLEST
    while size < _LARGEST and quickest(size, 2) < seconds:
        size *= 2
    return 2 * size**3 / quickest(size, 5)


def synchronise(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
