"""`c2asr notebooks`, on small stand-in lessons. nbval and `kit.py run` execute the real ones."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from c2asr_lib import cli
from c2asr_lib.support import course
from c2asr_lib.teach import batch_run

PARAMETERS = "preset = 'lesson'\nseed = 0\ndevice = None\nout_dir = None\ndata_dir = None\noverrides = {}"


@pytest.fixture
def add_lesson(tmp_path, monkeypatch):
    (tmp_path / "lessons").mkdir()
    monkeypatch.setattr(course, "bundled", lambda folder: tmp_path / "lessons")
    monkeypatch.chdir(tmp_path)

    def add(name, *sources):
        cells = [new_code_cell(PARAMETERS, metadata={"tags": ["parameters"]}), *map(new_code_cell, sources)]
        kernel = {"name": "elsewhere", "language": "python", "display_name": "Not installed"}
        nbformat.write(
            new_notebook(cells=cells, metadata={"kernelspec": kernel}), tmp_path / "lessons" / f"{name}.ipynb"
        )

    return add


def test_a_lesson_runs_in_the_kits_python_and_the_callers_folder(add_lesson, tmp_path, monkeypatch, capsys):
    stranger = tmp_path / "jupyter" / "kernels" / "python3"
    stranger.mkdir(parents=True)
    (stranger / "kernel.json").write_text('{"argv": ["no-such-python"], "display_name": "", "language": "python"}')
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    add_lesson("02_other", "raise SystemError")
    add_lesson(
        "03_probe",
        "import json, sys, pathlib\npathlib.Path('seen').write_text(json.dumps([sys.executable, seed, overrides]))",
        "print('\\r10%', end='', flush=True)\nprint('\\r100%')",
    )
    assert cli.main(["notebooks", "3", "--out", "out", "--set=seed=4", "--set=lr=1e-4", "--set=mixup=false"]) == 0
    assert json.loads((tmp_path / "seen").read_text()) == [sys.executable, 4, {"lr": 1e-4, "mixup": False}]
    assert sorted(path.name for path in tmp_path.glob("out/0*")) == ["03_probe.html", "03_probe.ipynb"]
    assert nbformat.read(tmp_path / "out" / "03_probe.ipynb", 4).cells[-1].outputs[0].text == "100%\n"
    said = capsys.readouterr().out
    assert "Running 03_probe (the kit's own copy)" in said
    assert said.endswith(f"{(tmp_path / 'out' / 'index.html').resolve()}\n")


@pytest.mark.parametrize(("failures", "status"), [(1, 0), (3, 2)])
def test_a_kernel_that_fails_to_start_is_tried_again(add_lesson, tmp_path, monkeypatch, failures, status):
    start, attempts = batch_run.OwnKernel.start_kernel, []

    async def flaky(self, **options):
        attempts.append(self)
        if len(attempts) <= failures:
            raise RuntimeError("Kernel died before replying to kernel_info")
        await start(self, **options)

    monkeypatch.setattr(batch_run.OwnKernel, "start_kernel", flaky)
    add_lesson("02_only")
    assert cli.main(["notebooks", "--out", "odd {name}"]) == status
    assert (tmp_path / "odd {name}" / "02_only.html").exists() == (status == 0)


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("raise RuntimeError('Kernel died')", "failed in cell [3] with RuntimeError"),
        ("import os; os._exit(1)", "died in cell [3]"),
    ],
)
def test_a_failed_cell_is_named_and_never_tried_again(add_lesson, tmp_path, capsys, failure, message):
    add_lesson("02_broken", f"with open('tries', 'a') as file: file.write('x')\n{failure}", "never_reached = True")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "02_broken.html").write_text("from an earlier run")
    assert cli.main(["notebooks", "--out", "out"]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.glob("out/0*")] == ["02_broken.ipynb"]  # the partial notebook
    assert (tmp_path / "tries").read_text() == "x"


@pytest.mark.skipif(sys.platform == "win32", reason="its kernels have only ports")
def test_kernels_that_start_together_take_no_port(add_lesson, tmp_path):
    add_lesson("02_probe", "import ipykernel; print(ipykernel.get_connection_info(unpack=True)['transport'])")

    def transport_of(number):
        notebook = batch_run.execute(tmp_path / "lessons" / "02_probe.ipynb", tmp_path / f"{number}.ipynb", {})
        return notebook.cells[-1].outputs[0].text

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(transport_of, range(3))) == ["ipc\n"] * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("99", "Choose from: 02_only"),
        ("--set sede=1", "Did you mean 'seed'?"),
        ("--set epochs=-1", "not allowed"),
        ("--set memory_size=2", "at least 4"),
        ("--set tasks=1", "at least two tasks"),
        ("--set preset=laptop --set data_dir=nowhere", "No CIFAR-10"),
        ("--out lessons", "would be overwritten"),
    ],
)
def test_bad_input_stops_before_any_lesson(add_lesson, tmp_path, capsys, arguments, message):
    add_lesson("02_only")
    assert cli.main(["notebooks", "--out", "out", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_users_copy_is_run_into_the_default_folder_and_stays_as_it_was(add_lesson, tmp_path, capsys):
    add_lesson("02_only", "print('edited')")
    mine = shutil.move(tmp_path / "lessons" / "02_only.ipynb", tmp_path / "02_only.ipynb")
    before = mine.read_bytes()
    add_lesson("02_only", "raise SystemError")
    (tmp_path / "01_not_a_lesson.ipynb").write_text("never opened")
    assert cli.main(["notebooks"]) == 0
    assert f"Running 02_only (your copy, {mine})" in capsys.readouterr().out
    assert nbformat.read("runs/lessons/02_only.ipynb", 4).cells[-1].outputs[0].text == "edited\n"
    assert mine.read_bytes() == before


@pytest.fixture
def sources_run(monkeypatch):
    """Papermill without a kernel: it writes its output, and runs no cell."""
    sources = []

    def prepare(lesson, executed, parameters):
        sources.append(lesson)
        return batch_run.papermill.execute_notebook(str(lesson), str(executed), parameters, prepare_only=True)

    monkeypatch.setattr(batch_run, "execute", prepare)
    return sources


def test_an_earlier_output_is_replaced_and_never_taken_for_the_users_copy(add_lesson, sources_run, tmp_path):
    add_lesson("02_only")
    assert cli.main(["notebooks", "--out", "."]) == cli.main(["notebooks", "--out", "."]) == 0
    assert sources_run == [tmp_path / "lessons" / "02_only.ipynb"] * 2


def test_a_lesson_given_by_its_path_is_the_one_that_runs(add_lesson, sources_run, tmp_path):
    add_lesson("02_only")
    shutil.copytree("lessons", "theirs")
    shutil.copy("lessons/02_only.ipynb", ".")
    assert cli.main(["notebooks", "theirs/02_only.ipynb"]) == 0
    assert [path.resolve() for path in sources_run] == [tmp_path / "theirs" / "02_only.ipynb"]


@pytest.mark.parametrize(
    ("name", "content", "out", "message"),
    [
        ("02_only.ipynb", None, ".", "would be overwritten"),
        ("course/02_only.ipynb", None, "course", "would be overwritten"),
        ("site/index.html", "<h1>My home page</h1>", "site", "is not the book's"),
        ("02_only.ipynb", '{"cells": [', "out", "cannot be read as a notebook"),
        ("02_only.ipynb", nbformat.writes(new_notebook()), "out", "lost its cell tagged `parameters`"),
    ],
)
def test_the_users_files_are_checked_first_and_kept(add_lesson, tmp_path, capsys, name, content, out, message):
    add_lesson("02_only")
    content = content or (tmp_path / "lessons" / "02_only.ipynb").read_text()
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(content)
    assert cli.main(["notebooks", "--out", out]) == 2
    assert message in capsys.readouterr().err
    assert (tmp_path / name).read_text() == content
