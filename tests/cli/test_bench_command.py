"""`c2asr bench`: its order of work, its arithmetic and its processes. Nothing here depends on how long a step takes."""

import json
import os
import signal
import sys
import time
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from multiprocessing import resource_tracker
from types import SimpleNamespace

import psutil
import pytest
import torch

from c2asr_lib import cli
from c2asr_lib.studies.bench import compare, matrix_rate, sides
from c2asr_lib.studies.bench.cases import CASES
from c2asr_lib.studies.bench.process import SideCrashed, SideProcess

TINY_CASE = replace(CASES["lesson"], changes={"width": 2, "projector_dim": 4, "image_size": 8, "batch_size": 4})
HASTY = {"_TURN_SECONDS": 0, "_TRIAL_SECONDS": 0, "_IDLE_SECONDS": 0.001, "_PRODUCT_SECONDS": 0, "_MOST_ROUNDS": 3}
TURNS = {"plain": [0.9, 0.3, 0.6], "kit": [0.05, 0.2, 0.06]}
TRIALS = {(0, 2): (0.9, 0.5), (1, 1): (0.7, 0.2), (1, 2): (0.8, 0.2), (2, 1): (0.6, 0.1), (2, 2): (0.65, 0.1)}


@pytest.fixture(autouse=True)
def hasty(monkeypatch):
    for name, value in HASTY.items():
        monkeypatch.setattr(compare, name, value)
    monkeypatch.setitem(CASES, "lesson", TINY_CASE)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def asked(monkeypatch):
    """Puts scripted sides on two quiet cores without bf16, and lists what they are asked."""
    calls = []

    def scripted(name, build):
        turns = iter(TURNS[name])

        def ask(method, *arguments):
            calls.append((name, method, *arguments))
            if build.args[0].work == "dualnet":
                raise SideCrashed("The plain side stopped: a | b.")
            if method == "try_split":
                return TRIALS[arguments[:2]]
            memory = {"peak_bytes": {"plain": 1_234_000_000, "kit": 800_000_000}[name], "peak_gpu_bytes": None}
            answers = {"count_flops": 3e9, "matrix_rate": 200e9, "warm_up": memory}
            return next(turns) if method == "turn" else answers.get(method)

        return nullcontext(SimpleNamespace(ask=ask))

    monkeypatch.setattr(compare, "SideProcess", scripted)
    monkeypatch.setattr(compare, "find_precision", lambda name, device: "fp32")
    monkeypatch.setattr(compare.joblib, "cpu_count", lambda **_: 2)
    monkeypatch.setattr(psutil, "cpu_percent", lambda seconds: 1.0)
    return calls


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] if process.status() != psutil.STATUS_ZOMBIE else []
    return found


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_table_has_medians_spreads_and_shares(asked, capsys):
    assert cli.main(["bench", "lesson", "paper-bf16", "lesson"]) == 0
    out, err = capsys.readouterr()
    heading, _, _, _, measured, skipped, *_ = out.splitlines()
    assert "2 cores" in heading and f"torch {torch.__version__}".partition("+")[0] in heading
    # The rounds' speed-ups are 18, 1.5 and 10. 3 GFLOP in 60 ms is 50 GFLOP/s.
    assert measured == (
        "| Training step | `lesson` | 600 (300–900) | 60.0 (50.0–200.0) | 10.00× (1.50–18.00) "
        "| 1,234 | 800 | 25% of 200 GFLOP/s | 2, 1 |"
    )
    assert "Skipped. This hardware has no bf16" in skipped
    assert {line.count("|") for line in out.splitlines()[2:6]} == {10}
    assert "lesson: round 3" in err and "Other programs" not in out


def test_the_sides_warm_up_and_then_alternate_with_the_best_split(asked):
    cli.main(["bench", "lesson"])
    assert [call for call in asked if call[1] != "try_split"] == [
        ("kit", "count_flops"),
        ("plain", "split_cores", 2, 1),
        *[("plain", "warm_up", 0), ("kit", "warm_up", 0)],
        *[("plain", "turn", 0), ("kit", "turn", 0)] * 3,
        ("plain", "stop_loader"),
        ("kit", "matrix_rate", 0),
    ]


def test_bf16_is_measured_where_the_hardware_has_it(asked, monkeypatch, capsys):
    monkeypatch.setattr(compare, "find_precision", lambda name, device: "bf16")
    cli.main(["bench", "paper-bf16", "--json"])
    [row] = json.loads(capsys.readouterr().out)["cases"]
    assert (row["status"], row["precision"]) == ("measured", "bf16")
    assert sides.KitSide(replace(TINY_CASE, precision="bf16"), "cpu", 1).learner.precision == "bf16"


def test_a_busy_machine_is_pointed_out(asked, monkeypatch, capsys):
    monkeypatch.setattr(psutil, "cpu_percent", lambda seconds: 50.0)
    cli.main(["bench", "lesson"])
    assert "do not trust the times of: lesson." in capsys.readouterr().out


def test_a_crash_costs_only_its_own_case(asked, capsys):
    assert cli.main(["bench", "dualnet", "lesson"]) == 2
    out, err = capsys.readouterr()
    assert r"Failed. The plain side stopped: a \| b." in out and "10.00×" in out
    assert err.endswith("c2asr bench dualnet\n")


@pytest.mark.parametrize(
    ("words", "message"), [(["leson"], "Did you mean 'lesson'?"), (["--device", "gpu"], "Unknown device 'gpu'")]
)
def test_a_typo_is_refused_before_any_work(words, message, asked, capsys):
    assert cli.main(["bench", *words]) == 2
    assert message in capsys.readouterr().err and asked == []


@pytest.mark.parametrize(
    ("cores", "enough", "tried"),
    [
        (2, 0, [(0, 2)]),
        (1, 9, [(0, 1), (1, 1)]),
        (2, 9, [(0, 2), (1, 1), (1, 2), (2, 1), (2, 2)]),
        (8, 2, [(0, 8), (1, 4), (1, 7), (1, 8), (2, 4), (2, 6), (2, 8)]),
        (3, 9, [(0, 3), (1, 1), (1, 2), (1, 3), (2, 1), (2, 3), (3, 1), (3, 3)]),
    ],
)
def test_workers_are_added_until_the_loop_stops_waiting(cores, enough, tried):
    def try_split(workers, threads):
        return 1 / (1 + workers), 0.01 if workers >= enough else 0.5

    assert list(compare.search_splits(try_split, cores)) == tried


def test_a_turn_is_whole_bursts_and_gives_the_time_per_step(monkeypatch):
    side, steps = sides.Side("cpu", 1), []
    side.workers, side.step = 4, lambda: steps.append(0.25)
    monkeypatch.setattr(sides, "time", SimpleNamespace(perf_counter=lambda: sum(steps)))
    assert (side.turn(1.2), len(steps)) == (0.25, 8)


@pytest.mark.parametrize(("mm", "convolution"), [(1, 3), (3, 1)])
def test_the_matrix_rate_counts_two_flops_for_each_product_of_the_quicker_library(monkeypatch, mm, convolution):
    kit, clock = sides.KitSide(TINY_CASE, "cpu", 1), [0.0]
    monkeypatch.setattr(matrix_rate, "time", SimpleNamespace(perf_counter=lambda: sum(clock)))
    monkeypatch.setattr(torch, "mm", lambda left, right, out: clock.append(mm * (len(left) / 512) ** 2))
    monkeypatch.setattr(
        matrix_rate.F, "conv2d", lambda maps, kernels: clock.append(convolution * (len(kernels) / 512) ** 2)
    )
    assert kit.matrix_rate(0.5) == 2 * 512**3


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS does not tell another process's memory")
def test_workers_rest_between_turns_and_add_only_their_own_pages():
    plain = sides.PlainSide(TINY_CASE, "cpu", 1)
    others = set(psutil.Process().children(recursive=True))
    try:
        plain.split_cores(1, 1)
        workers = set(plain.worker_processes()) - others
        plain.worker_processes = lambda: list(workers)
        peak, own = plain.warm_up(0)["peak_bytes"], psutil.Process().memory_info().rss
        assert own < peak < own + sum(worker.memory_info().rss for worker in workers)

        # Two batches are prefetched, and a third would have to be made out of turn.
        plain.loader._timeout = 0.5
        with pytest.raises(RuntimeError, match="timed out"):
            for _ in range(3):
                next(plain.loader)
        plain.loader._timeout = 0
        assert plain.turn(0) > 0
    finally:
        plain.stop_loader()


def test_a_real_run_prints_only_json_and_leaves_no_process(monkeypatch, capfd):
    monkeypatch.setattr(compare.joblib, "cpu_count", lambda **_: 1)
    resource_tracker.ensure_running()  # it serves every process that Python starts, and stays
    others = set(psutil.Process().children(recursive=True))
    assert cli.main(["bench", "lesson", "--json"]) == 0
    out, err = capfd.readouterr()
    assert all(line.startswith("lesson: ") for line in err.splitlines())
    record = json.loads(out)
    [row] = record["cases"]
    assert (record["format_version"], record["machine"]["cores"], row["status"]) == (1, 1, "measured")
    assert len(row["plain"]["seconds"]) == len(row["kit"]["seconds"]) == 3
    assert row["kit"]["peak_bytes"] > 1e7
    # Multiply-adds for each of 8 views. Training triples them, but no gradient flows into the pixels.
    stem, layers = 9 * 2 * 64, 9 * (2 * 4 * 16 + 4 * 8 * 4 + 8 * 16 * 1) + 16 * 4 + 4 * 4
    crop, correlation = 8 * 28 * 28 + 8 * 28 * 8, 4 * 4 * 4
    assert row["flops_per_step"] == 2 * (8 * (crop + 2 * stem + 3 * layers) + 3 * correlation)
    assert set(psutil.Process().children(recursive=True)) <= others


def test_an_error_is_named_and_a_killed_side_takes_its_waiting_workers_with_it():
    with SideProcess("plain", partial(sides.PlainSide, TINY_CASE, "cpu", 1)) as plain:
        with pytest.raises(SideCrashed, match=r"^The plain side stopped: RuntimeError: .*positive integer\.$"):
            plain.ask("split_cores", 0, 0)
        plain.ask("split_cores", 2, 1)
        side = psutil.Process(plain.submit(os.getpid).result())
        workers = side.children(recursive=True)
        side.kill()
        with pytest.raises(SideCrashed, match="The plain side stopped: its process ended"):
            plain.ask("turn", 0)
    assert len(workers) >= 2
    until(lambda: not alive(workers))


@pytest.mark.skipif(sys.platform == "win32", reason="it cannot send Ctrl-C to a single process")
def test_ctrl_c_ends_a_side_without_a_traceback(monkeypatch, capfd):
    # This spares the new process its import of PyTorch.
    monkeypatch.setattr("c2asr_lib.studies.bench.process._build", print)
    with SideProcess("kit", "") as kit:
        pid = kit.submit(os.getpid).result()
        side = psutil.Process(pid)
        os.kill(pid, signal.SIGINT)
        until(lambda: not alive([side]))
    assert capfd.readouterr().err == ""
