"""Running lessons through papermill, and saving each as a notebook and a page of the book."""

import json
import os
import sys
import tempfile
import textwrap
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
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from ..errors import KitError, unknown
from ..support.course import bundled_lessons
from ..support.files import writable_folder, write_atomically
from .book import Book
from .lesson import Lesson
from .outputs import tidy
from .parameters import OWN_PARAMETERS, OWN_PRESETS, convert
from .skipping import LessonSkipped

_START_ATTEMPTS = 3


class OwnKernel(AsyncKernelManager):
    """Starts the interpreter that holds the kit, whatever kernels are registered on the machine."""

    @property
    def kernel_spec(self) -> KernelSpec:
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return KernelSpec(argv=command, language="python", display_name="Python 3")


def find_lessons(wanted: Sequence[str]) -> list[Path]:
    """The kit's own lessons, by number (3 or 03) or by name. An empty list selects them all."""
    lessons = {path.stem: path for path in bundled_lessons()}
    aliases = lessons | {stem[:2]: path for stem, path in lessons.items()}
    chosen = []
    for name in wanted:
        if (path := aliases.get(Path(name).stem.zfill(2))) is None:
            raise unknown("lesson", name, lessons)
        chosen.append(path)
    return list(dict.fromkeys(chosen or lessons.values()))


def run_lessons(
    wanted: Sequence[str], out: Path, settings: Mapping[str, str], say: Callable[[str], None], may_skip: bool = True
) -> Path:
    """Returns the book's index. A lesson that fails leaves its partial notebook, and no page.

    may_skip: a lesson that cannot fetch its pretrained weights gets a page that says so. Otherwise it fails.
    """
    folder = out.expanduser()
    lessons = [_copy_to_run(lesson, wanted, folder) for lesson in find_lessons(wanted)]
    for lesson in lessons:
        _check_files(lesson, folder / lesson.name)
    book = Book(folder)
    own = {key for lesson in lessons for key in OWN_PARAMETERS.get(lesson.stem, ())}
    shared = _check_parameters({key: value for key, value in settings.items() if key not in own}, lessons)
    if "records" in settings and not Path(settings["records"]).expanduser().is_dir():
        raise KitError(f"records={settings['records']} is not a folder. Give the --out of a table or a sweep.")
    writable_folder(folder)
    for lesson in lessons:
        whose = "the kit's own copy" if lesson.resolve() in bundled_lessons() else f"your copy, {lesson.absolute()}"
        say(f"Running {lesson.stem} ({whose})")
        started = time.perf_counter()
        parameters = shared | {key: settings[key] for key in OWN_PARAMETERS.get(lesson.stem, ()) if key in settings}
        book.remove(lesson.stem)
        try:
            book.add(lesson.stem, execute(lesson, folder / lesson.name, {"out_dir": str(folder)} | parameters))
        except LessonSkipped as reason:
            if not may_skip:
                raise KitError(f"{lesson.stem} would be skipped, which --no-skip forbids. {reason}") from None
            book.add(lesson.stem, _skipped_page(lesson, str(reason)))
            say(f"Skipped {lesson.stem}. {reason}")
        else:
            say(f"Finished {lesson.stem} in {time.perf_counter() - started:.0f} s")
    return book.index.resolve()


def _skipped_page(lesson: Path, reason: str) -> nbformat.NotebookNode:
    """The lesson's opening, marked in its title. The reason quotes a server, so it is shown as plain output."""
    title, _, rest = nbformat.read(lesson, as_version=4).cells[0].source.partition("\n")
    opening = new_markdown_cell(f"{title} (skipped)\n{rest}\n\n**This lesson was skipped.**")
    why = new_output("stream", text=textwrap.fill(reason, 90, break_on_hyphens=False))
    return new_notebook(cells=[opening, new_code_cell(outputs=[why], metadata={"transient": {"remove_source": True}})])


def _copy_to_run(lesson: Path, wanted: Sequence[str], folder: Path) -> Path:
    """The file that the user named, or else their copy in the current folder, or else the kit's."""
    local = Path(lesson.name)
    for path in map(Path, wanted):
        if path.name == lesson.name and path != local:
            return path
    if not local.is_file() or (folder.resolve() == Path.cwd().resolve() and _is_output(local)):
        return lesson
    return local


def _is_output(path: Path) -> bool:
    """Whether papermill made this notebook from another, so that it can be made again."""
    try:
        record = json.loads(path.read_bytes())["metadata"]["papermill"]
        return bool(record["input_path"] != record["output_path"])
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _check_files(lesson: Path, executed: Path) -> None:
    try:
        cells = nbformat.read(lesson, as_version=4).cells
    except Exception as error:  # nbformat has no one exception for a damaged file
        raise KitError(f"{lesson} cannot be read as a notebook ({error}). `c2asr init` makes fresh copies.") from None
    if not any("parameters" in cell.metadata.get("tags", []) for cell in cells):
        raise KitError(f"{lesson} has lost its cell tagged `parameters`. `c2asr init` makes fresh copies.")
    if executed.exists() and (executed.samefile(lesson) or not _is_output(executed)):
        raise KitError(f"{executed} is not an earlier run's output, and would be overwritten. Choose another --out.")


def execute(lesson: Path, executed: Path, parameters: Mapping[str, Any]) -> nbformat.NotebookNode:
    """Run one notebook in the caller's folder."""
    try:
        _run_in_fresh_kernel(lesson, executed, parameters)
    except papermill.PapermillExecutionError as error:
        if error.ename == LessonSkipped.__name__:
            raise LessonSkipped(error.evalue) from None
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
    tidy(notebook)
    write_atomically(executed, nbformat.writes(notebook) + "\n")
    return notebook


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
                    language="python",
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
    data_dir = parameters.get("data_dir")
    for path in lessons:
        preset = parameters.get("preset", OWN_PRESETS.get(path.stem, "lesson"))
        Lesson(path.stem, preset=preset, seed=0, device=None, out_dir=None, data_dir=data_dir, overrides=typed).stream()
    parameters |= {key: typed.pop(key) for key in ("seed", "device") if key in typed}
    return parameters | ({"overrides": typed} if typed else {})
