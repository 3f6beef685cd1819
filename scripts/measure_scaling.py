"""Time `c2asr run` on N and on 10 N images of one's own, and print the table of docs/own-data.md.

Each run is a new process with an empty cache and no cap on the images of a class. It needs Linux or macOS.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

CLASSES = 10


class Measurement(NamedTuple):
    images: int
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    pixel_bytes: int


def build_images(folder: Path, count: int, side: int) -> None:
    """Each class is a smooth pattern of its own, under noise."""
    random = np.random.default_rng(0)
    for label in range(CLASSES):
        coarse = Image.fromarray(random.integers(256, size=(4, 4, 3), dtype=np.uint8))
        pattern = np.asarray(coarse.resize((side, side), Image.Resampling.BICUBIC))
        (folder / f"class_{label}").mkdir(parents=True)
        for number in range(label, count, CLASSES):
            pixels = (pattern + random.normal(0, 60, pattern.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / f"class_{label}" / f"{number}.png", compress_level=1)


def measure(count: int, side: int, flags: list[str]) -> Measurement:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        build_images(scratch / "images", count, side)
        command = [sys.executable, "-m", "c2asr_lib", "run", "--dataset", str(scratch / "images")]
        command += ["--out", str(scratch / "run"), "--set", "train_per_class=none", *flags]
        with (scratch / "output").open("wb") as output:
            started = time.perf_counter()
            environment = os.environ | {"C2ASR_CACHE_DIR": str(scratch / "cache")}
            process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit((scratch / "output").read_text(encoding="utf-8", errors="replace"))
        (pixels,) = (scratch / "cache").rglob("*.rgb")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Measurement(count, seconds, usage.ru_utime + usage.ru_stime, peak, pixels.stat().st_size)


def as_table(few: Measurement, many: Measurement) -> str:
    rows: list[tuple[str, ...]] = [("Images", "Time", "CPU time", "Peak memory", "Stored pixels"), ("---",) * 5]
    for images, seconds, cpu_seconds, *sizes in (few, many):
        rows.append((f"{images:,}", f"{seconds:.0f} s", f"{cpu_seconds:.0f} s", *(f"{s / 1e6:,.0f} MB" for s in sizes)))
    ratios = (f"× {after / before:.1f}" for before, after in zip(few[:3], many[:3], strict=True))
    gains = (f"{(after - before) / 1e6:+,.0f} MB" for before, after in zip(few[3:], many[3:], strict=True))
    return "\n".join(f"| {' | '.join(row)} |" for row in [*rows, (*ratios, *gains)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Any other flag is passed to `c2asr run`.")
    parser.add_argument("--images", type=int, default=3000, metavar="N", help="default: 3000")
    parser.add_argument("--side", type=int, default=64, metavar="PIXELS", help="default: 64, as photographs are stored")
    args, flags = parser.parse_known_args()
    flags = ["--method", "c2asr", "--set", "epochs=2", *flags]
    print(as_table(*(measure(count, args.side, flags) for count in (args.images, 10 * args.images))))


if __name__ == "__main__":
    main()
