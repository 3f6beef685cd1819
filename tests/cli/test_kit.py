"""kit.py's decisions about when to install. pip itself is replaced; CI runs the real one."""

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
    state = SimpleNamespace(calls=[], failing=None, leftover=venv / "lib" / "package")

    def make_venv(command):
        assert command[1:] == ["-m", "venv", venv]
        for folder in ("bin", "lib"):
            (venv / folder).mkdir(parents=True)
        kit.PYTHON.touch()
        return 0

    def call(*arguments, cwd=None):
        if arguments[0] == "-m":
            state.calls.append(arguments[1])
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
