"""Set up the C²ASR kit in .venv, and use it. Needs nothing but Python.

python kit.py run [NN ...]   run every lesson, or the numbered ones, into a book in runs/lessons
python kit.py test           run ruff, mypy, pytest and nbval
python kit.py test --quick   run ruff, mypy and the quicker tests
python kit.py test ARGS      run only pytest, with these arguments
python kit.py lab            open the lessons in JupyterLab
python kit.py setup          only install

`run` also takes --out DIR, --set key=value and --no-skip. `lab` passes its options on to JupyterLab.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
OURS = VENV / "kit-created"
STAMP = VENV / "kit-installed"  # written after pip, so only a finished install has it
OLDEST_PYTHON = (3, 11)
MOST_WORKERS = 4  # each holds PyTorch, and under nbval a kernel too
# What --quick leaves out: the tests that start commands, kernels or a browser, or train at a lesson's size.
SLOW_TESTS = ("tests/browser", "tests/cli", "tests/learning", "tests/notebooks")
NO_BROWSER = (
    "The browser test was skipped. It needs Linux or macOS, with chromium and chromedriver on PATH.\n"
    "On Debian: sudo apt-get install chromium chromium-driver"
)


def fingerprint() -> str:
    """Changes with the dependencies."""
    digest = hashlib.sha256()
    for name in ("pyproject.toml", "requirements.txt"):
        digest.update((ROOT / name).read_bytes())
    return digest.hexdigest()


def call(*arguments: str | Path, cwd: Path | None = None, threads: int | None = None, last: bool = False) -> int:
    """Run the environment's Python as if the environment were active.

    Ctrl-C reaches the child too, which gets time to end. Then it stops us, unless this is the `last` thing we do.
    """
    path = os.pathsep.join([str(PYTHON.parent), os.environ.get("PATH", "")])
    environment = {**os.environ, "PATH": path, "VIRTUAL_ENV": str(VENV), "PYTHONUTF8": "1"}
    if threads:
        environment |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    process = subprocess.Popen([PYTHON, *arguments], cwd=cwd, env=environment)
    interrupted = False
    while process.returncode is None:
        try:
            process.wait()
        except KeyboardInterrupt:
            interrupted = True
    if interrupted and not last:
        raise KeyboardInterrupt
    return process.returncode


def create_environment() -> None:
    """Start afresh. The marker stays throughout, so that this too may be interrupted."""
    if os.name == "nt" and Path(sys.prefix) == VENV:
        sys.exit(".venv must be rebuilt, which Windows forbids while it is active. Run `deactivate`, then try again.")
    VENV.mkdir(exist_ok=True)
    OURS.touch()
    for entry in VENV.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
    # If .venv is active, sys.executable has just been deleted.
    if subprocess.call([getattr(sys, "_base_executable", sys.executable), "-m", "venv", VENV]):
        sys.exit("Could not create .venv. On Debian and Ubuntu, install python3-venv and run again.")


def setup() -> None:
    stamp = STAMP.read_text(encoding="utf-8").splitlines() if STAMP.exists() and PYTHON.exists() else []
    if stamp == [str(ROOT), fingerprint()]:
        return
    users_own = VENV.exists() and any(VENV.iterdir()) and not OURS.exists()
    if users_own and not PYTHON.exists():
        sys.exit(f"{VENV} is not a virtual environment that works. Move it away and run again.")
    print("Installing the kit into .venv. The first time, this takes a few minutes.", flush=True)
    STAMP.unlink(missing_ok=True)
    # An interrupted pip can leave half a package that it believes is whole, and moving an environment breaks it.
    # So ours is reused only after a finished install in this very place. The user's own is never deleted.
    if not users_own and stamp[:1] != [str(ROOT)]:
        create_environment()
    if call("-m", "pip", "install", "--disable-pip-version-check", "-r", "requirements.txt", cwd=ROOT):
        sys.exit("The install did not finish; pip's message is above. Run the same command again to retry.")
    STAMP.write_text(f"{ROOT}\n{fingerprint()}\n", encoding="utf-8")
    print("Compiling UMAP, once, so that no lesson has to wait for it.", flush=True)
    if call("-c", "from c2asr_lib.plots.embedding import compile_umap; compile_umap()"):
        print("UMAP is not ready. Only lesson 03 needs it, and will try again.")


def find_browser() -> tuple[str, str] | None:
    """Chromium and its driver. The browser test runs exactly when this finds them."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    driver = shutil.which("chromedriver")
    return (browser, driver) if browser and driver and os.name != "nt" else None


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def test(options: list[str]) -> int:
    cores = count_cores()
    workers = min(cores, MOST_WORKERS)
    quick, given = "--quick" in options, [option for option in options if option != "--quick"]
    pytest = ["pytest", "-q", "-n", str(workers), *(f"--ignore={folder}" for folder in SLOW_TESTS if quick)]
    if given:
        return call("-m", *pytest, *given, cwd=ROOT, threads=cores // workers, last=True)
    # A notebook's cells share one kernel, so they go to one worker.
    nbval = ["--nbval-lax", "--nbval-current-env", "--dist", "loadfile", "--ignore", "notebooks/student", "notebooks"]
    checks = {
        "ruff": ["ruff", "check", "."],
        "ruff format": ["ruff", "format", "--check", "."],
        "mypy": ["mypy"],
        "pytest": pytest,
    }
    if not quick:
        checks["nbval"] = [*pytest, *nbval]
    failed = []
    for name, arguments in checks.items():
        print(f"\n== {name}", flush=True)
        status = call("-m", *arguments, cwd=ROOT, threads=cores // workers)
        if status:
            failed.append(name)
        if status not in (0, 1):  # unable to start
            break
    print(f"\nFailed: {', '.join(failed)}" if failed else "\nAll checks passed.")
    if not quick and not find_browser():
        print(NO_BROWSER)
    return 1 if failed else 0


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["run", "test", "lab", "setup"])
    args, options = parser.parse_known_args(arguments)
    if options and args.command == "setup":
        parser.error("setup takes no arguments")
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"The kit needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    if (sys.platform, platform.machine()) == ("darwin", "x86_64"):
        sys.exit("Current PyTorch has no build for Intel Macs. On Apple silicon, use an arm64 Python.")

    setup()
    if args.command == "run":
        # A later --out, the user's, wins over this one.
        return call("-m", "c2asr_lib", "notebooks", "--out", ROOT / "runs" / "lessons", *options, last=True)
    if args.command == "lab":
        return call("-m", "jupyterlab", *options, cwd=ROOT / "notebooks", last=True)
    if args.command == "test":
        return test(options)
    print(f"The kit is installed. Its command is {PYTHON.with_name('c2asr')}.")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run the same command again to carry on.")
    except OSError as error:
        sys.exit(f"Could not set up {VENV}: {error}")
