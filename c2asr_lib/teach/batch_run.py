"""Running lessons through papermill, and saving each as a notebook and a page."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import nbformat
import papermill
import traitlets.config
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbconvert import HTMLExporter

from ..errors import KitError, unknown
from ..files import bundled, writable_folder, write_atomically
from .lesson import Lesson, convert
from .outputs import settle_progress_bars

_START_ATTEMPTS = 3


class OwnKernel(AsyncKernelManager):
    """Starts the interpreter that holds the kit, whatever kernels are registered on the machine."""

    @property
    def kernel_spec(self) -> KernelSpec:
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return KernelSpec(argv=command, language="python", display_name="Python 3")


def find_lessons(wanted: Sequence[str]) -> list[Path]:
    """Lessons by number (3 or 03) or by name. None wanted means all."""
    lessons = {path.stem: path for path in sorted(bundled("notebooks").glob("[0-9][0-9]_*.ipynb"))}
    aliases = lessons | {stem[:2]: path for stem, path in lessons.items()}
    chosen = []
    for name in wanted:
        if (path := aliases.get(Path(name).stem.zfill(2))) is None:
            raise unknown("lesson", name, lessons)
        chosen.append(path)
    return list(dict.fromkeys(chosen or lessons.values()))


def run_lessons(wanted: Sequence[str], out: Path, settings: Mapping[str, str], say: Callable[[str], None]) -> Path:
    lessons = find_lessons(wanted)
    parameters = _check_parameters(settings, lessons)
    folder = writable_folder(out)
    if folder.samefile(bundled("notebooks")):
        raise KitError(f"{out} holds the lessons themselves, which would be overwritten. Choose another folder.")
    for lesson in lessons:
        say(f"Running {lesson.stem}")
        started = time.perf_counter()
        execute(lesson, folder, {"out_dir": str(folder)} | parameters)
        say(f"Finished {lesson.stem} in {time.perf_counter() - started:.0f} s")
    return folder.resolve()


def execute(lesson: Path, folder: Path, parameters: Mapping[str, Any]) -> Path:
    """Run one notebook in the caller's folder. After a failure, the partial notebook stays and no page does."""
    executed = folder / lesson.name
    page = executed.with_suffix(".html")
    page.unlink(missing_ok=True)
    try:
        _run_in_fresh_kernel(lesson, executed, parameters)
    except papermill.PapermillExecutionError as error:
        raise KitError(
            f"{lesson.stem} failed in cell [{error.exec_count}] with {error.ename}: {error.evalue}\n"
            f"The partial notebook is {executed}."
        ) from None
    except DeadKernelError:
        raise KitError(
            f"The kernel died in cell [{_cells_started(executed)}] of {lesson.stem}; the usual cause is too little "
            f"memory. The partial notebook is {executed}."
        ) from None

    notebook = nbformat.read(executed, as_version=4)
    if any(cell.metadata.papermill.status != "completed" for cell in notebook.cells):
        raise KeyboardInterrupt  # papermill swallows it
    settle_progress_bars(notebook)
    write_atomically(executed, nbformat.writes(notebook) + "\n")
    html, _ = HTMLExporter().from_notebook_node(notebook, {"metadata": {"name": lesson.stem}})
    write_atomically(page, html)
    return executed


def _run_in_fresh_kernel(lesson: Path, executed: Path, parameters: Mapping[str, Any]) -> None:
    """Retry a kernel that fails to start, but never a cell."""
    # papermill reads a path as a template.
    paths = [str(path).replace("{", "{{").replace("}", "}}") for path in (lesson, executed)]
    for _ in range(_START_ATTEMPTS):
        with tempfile.TemporaryDirectory() as sockets:
            # Private sockets, where the system has them, cannot clash with another kernel's ports.
            transport = {} if os.name == "nt" else {"transport": "ipc", "ip": f"{sockets}/kernel"}
            try:
                papermill.execute_notebook(
                    *paths,
                    dict(parameters),
                    kernel_name="python3",
                    kernel_manager_class=OwnKernel,
                    config=traitlets.config.Config({"KernelManager": transport}),
                    progress_bar=sys.stderr.isatty() and {"unit": "cell", "leave": False},
                )
                return
            except RuntimeError as error:
                if _cells_started(executed):
                    raise
                failure = error
    raise KitError(
        f"The kernel would not start ({failure}). Check that `{sys.executable} -m ipykernel --version` works."
    )


def _cells_started(executed: Path) -> int:
    cells = nbformat.read(executed, as_version=4).cells
    return sum(cell.cell_type == "code" and bool(cell.metadata.papermill.start_time) for cell in cells)


def _check_parameters(settings: Mapping[str, str], lessons: Sequence[Path]) -> dict[str, Any]:
    """Sort `--set` into the notebooks' parameters and their `overrides`, refusing bad ones before any work."""
    overrides = dict(settings)
    parameters: dict[str, Any] = {
        key: overrides.pop(key) for key in ("preset", "out_dir", "data_dir") if key in settings
    }
    typed = convert(overrides)
    preset, data_dir = parameters.get("preset", "lesson"), parameters.get("data_dir")
    for path in lessons:
        Lesson(path.stem, preset=preset, seed=0, device=None, out_dir=None, data_dir=data_dir, overrides=typed).stream()
    parameters |= {key: typed.pop(key) for key in ("seed", "device") if key in typed}
    return parameters | ({"overrides": typed} if typed else {})
