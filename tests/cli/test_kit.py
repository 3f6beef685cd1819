"""kit.py's decisions about when to install. pip itself is replaced; CI runs the real one."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import kit


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in ("pyproject.toml", "requirements.txt"):
        (tmp_path / name).write_text("")
    venv = tmp_path / ".venv"
    paths = {"ROOT": tmp_path, "VENV": venv, "PYTHON": venv / "bin" / "python", "STAMP": venv / "kit-installed"}
    for name, path in (paths | {"OURS": venv / "kit-created"}).items():
        monkeypatch.setattr(kit, name, path)
    state = SimpleNamespace(calls=[], details=[], failing=None, leftover=venv / "lib" / "package")

    def make_venv(command):
        assert command[1:] == ["-m", "venv", venv]
        for folder in ("bin", "lib"):
            (venv / folder).mkdir(parents=True)
        kit.PYTHON.touch()
        return 0

    def call(*arguments, cwd=None, threads=None, last=False):
        if arguments[0] == "-m":
            state.calls.append(arguments[1])
            state.details.append((" ".join(map(str, arguments)), threads))
        elif state.failing == "Ctrl-C in UMAP":
            raise KeyboardInterrupt
        return int(arguments[1] == state.failing)

    monkeypatch.setattr(kit.subprocess, "call", make_venv)
    monkeypatch.setattr(kit, "call", call)
    return state


def test_a_second_call_installs_nothing(project):
    assert kit.main(["setup"]) == kit.main(["run", "03"]) == kit.main(["lab"]) == 0
    assert project.calls == ["pip", "c2asr_lib", "jupyterlab"]


def test_changed_dependencies_are_installed_into_the_same_environment(project, tmp_path):
    kit.setup()
    project.leftover.touch()
    (tmp_path / "pyproject.toml").write_text("# changed")
    kit.setup()
    assert project.calls == ["pip", "pip"]
    assert project.leftover.exists()


def test_an_interrupted_install_starts_afresh(project):
    project.failing = "pip"
    with pytest.raises(SystemExit, match="did not finish"):
        kit.setup()
    project.leftover.touch()
    project.failing = None
    kit.setup()
    assert project.calls == ["pip", "pip"]
    assert not project.leftover.exists()


def test_an_environment_that_the_user_made_is_filled_and_never_deleted(project):
    kit.subprocess.call(["python", "-m", "venv", kit.VENV])
    project.leftover.touch()
    kit.setup()
    assert project.calls == ["pip"]
    assert project.leftover.exists()


def test_a_folder_that_is_not_an_environment_is_left_alone(project):
    project.leftover.parent.mkdir(parents=True)
    project.leftover.touch()
    with pytest.raises(SystemExit, match="not a virtual environment"):
        kit.setup()
    assert project.leftover.exists()


@pytest.mark.parametrize("failing", [None, "ruff", "mypy", "pytest"])
def test_every_check_runs_and_any_failure_fails(project, failing):
    project.failing = failing
    assert kit.main(["test"]) == (failing is not None)
    assert project.calls == ["pip", "ruff", "ruff", "mypy", "pytest", "pytest"]


def test_the_quick_tests_leave_out_the_lessons_and_the_slow_folders(project):
    assert kit.main(["test", "--quick"]) == 0
    assert project.calls == ["pip", "ruff", "ruff", "mypy", "pytest"]
    assert "--ignore=tests/notebooks" in project.details[-1][0]


@pytest.mark.parametrize(("chosen", "status"), [("passes", 0), ("fails", 1)])
def test_other_arguments_go_to_pytest_whose_status_is_returned(tmp_path, monkeypatch, chosen, status):
    (tmp_path / "test_two.py").write_text("def test_passes(): assert 1\ndef test_fails(): assert 0\n")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    for name, value in {"ROOT": tmp_path, "PYTHON": Path(sys.executable), "setup": lambda: None}.items():
        monkeypatch.setattr(kit, name, value)
    assert kit.main(["test", "-p", "xdist.plugin", "-n", "0", "test_two.py", "-k", chosen]) == status


@pytest.mark.parametrize(("cores", "workers", "threads"), [(1, 1, 1), (2, 2, 1), (6, 4, 1), (16, 4, 4)])
def test_the_cores_are_shared_among_the_workers(project, monkeypatch, cores, workers, threads):
    monkeypatch.setattr(kit, "count_cores", lambda: cores)
    kit.main(["test"])
    for command, given in project.details[-2:]:
        assert f"-n {workers}" in command
        assert given == threads
    assert "--dist loadfile --ignore notebooks/student" in command


@pytest.mark.parametrize("present", [[], ["chromium"], ["chromedriver"], ["chromium", "chromedriver"]])
def test_a_skipped_browser_test_has_the_last_word(project, monkeypatch, capsys, present):
    monkeypatch.setattr(kit.shutil, "which", lambda name: name if name in present else None)
    assert kit.main(["test"]) == 0
    ending = " ".join(capsys.readouterr().out.splitlines()[-2:])
    skipped = len(present) < 2 or sys.platform == "win32"
    assert ("browser test was skipped" in ending and "install chromium chromium-driver" in ending) == skipped


def test_the_kits_python_gets_hugging_faces_settings(monkeypatch):
    monkeypatch.setattr(kit, "PYTHON", Path(sys.executable))
    monkeypatch.setenv("HF_HUB_CACHE", "7")
    assert kit.call("-c", "import os; raise SystemExit(int(os.environ['HF_HUB_CACHE']))") == 7


def test_an_interrupt_while_umap_compiles_stops_the_command_and_keeps_the_install(project):
    project.failing = "Ctrl-C in UMAP"
    with pytest.raises(KeyboardInterrupt):
        kit.main(["run"])
    assert project.calls == ["pip"]
    kit.main(["run"])
    assert project.calls == ["pip", "c2asr_lib"]


@pytest.mark.parametrize("last", [False, True])
def test_an_interrupt_waits_for_the_child_and_then_stops_all_but_the_last_call(monkeypatch, tmp_path, last):
    class Interrupted(kit.subprocess.Popen):
        def wait(self):
            self.wait = super().wait
            raise KeyboardInterrupt

    monkeypatch.setattr(kit.subprocess, "Popen", Interrupted)
    monkeypatch.setattr(kit, "PYTHON", Path(sys.executable))
    child = "import os; open('ended', 'w').write(os.environ['OMP_NUM_THREADS']); raise SystemExit(7)"
    try:
        outcome = kit.call("-c", child, cwd=tmp_path, threads=3, last=last)
    except KeyboardInterrupt:
        outcome = "stopped"
    assert outcome == (7 if last else "stopped")
    assert (tmp_path / "ended").read_text() == "3"
