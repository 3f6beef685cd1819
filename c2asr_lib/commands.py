"""What each command does with its arguments. Heavy imports wait inside, so that --help and typos answer at once."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from .errors import KitError, notice

if TYPE_CHECKING:
    from .report.content import Report

# Keys with a flag of their own. `--set` reaches them too.
_RUN_FLAGS = ("method", "preset", "seed", "objective", "dataset", "device", "data_dir")


def _parse_settings(pairs: list[str], flag: str = "--set") -> dict[str, str]:
    """Values stay text here. Config converts them, by each key's declared type."""
    settings: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not key or not equals:
            raise KitError(f"{flag} {pair} is not of the form key=value, as in {flag} epochs=5.")
        if settings.setdefault(key, value) != value and flag != "--set":  # a later --set wins, as in a shell alias
            raise KitError(f"{flag} names {key} twice. Give all its values at once, as in {flag} {key}=A,B,C.")
        settings[key] = value
    return settings


def _settings_with_flags(args: argparse.Namespace) -> dict[str, str]:
    settings = _parse_settings(args.set)
    for key in _RUN_FLAGS:
        value = getattr(args, key, None)
        if value is not None and settings.setdefault(key, value) != value:
            raise KitError(f"{key} is given twice, as {value} and as {settings[key]}. Keep one.")
    return settings


def _parse_seeds(text: str) -> list[int]:
    try:
        return list(dict.fromkeys(int(seed) for seed in text.split(",")))
    except ValueError:
        raise KitError(f"--seeds {text} is not a list of whole numbers, as in --seeds 0,1,2.") from None


def _say(line: str) -> None:
    print(line, flush=True)


def run(args: argparse.Namespace) -> None:
    settings = _settings_with_flags(args)

    from .experiments import run as run_method
    from .results import ENCODER_FILE, FILE_NAME, summary_table

    method, preset = settings.pop("method"), settings.pop("preset", "lesson")
    result = run_method(method, preset, out=args.out, data_dir=settings.pop("data_dir", None), settings=settings)
    print(summary_table([result]))
    print(f"\nThe result is in {args.out / FILE_NAME}")
    if result.encoder is not None:
        print(f"The encoder is in {args.out / ENCODER_FILE}")


def tune(args: argparse.Namespace) -> None:
    settings, seeds = _settings_with_flags(args), _parse_seeds(args.seeds)
    grid = {key: [v.strip() for v in text.split(",")] for key, text in _parse_settings(args.grid, "--grid").items()}

    from .tuning import tune as search

    method, preset, data_dir = settings.pop("method"), settings.pop("preset", "lesson"), settings.pop("data_dir", None)
    best = search(method, preset, settings, out=args.out, grid=grid, seeds=seeds, data_dir=data_dir, say=_say)
    print("\nThe best on validation data:", *(f"--set {key}={value}" for key, value in best.changes.items()))


def evaluate(args: argparse.Namespace) -> None:
    from . import transfer
    from .records import Target

    target = Target(dataset=args.dataset)
    evaluation = transfer.evaluate(args.run_dir, target, args.data_dir, device=args.device, probe=not args.no_probe)
    print(transfer.describe(evaluation))
    print(f"\nThe scores are in {target.file_in(args.run_dir)}")


def table(args: argparse.Namespace) -> None:
    settings, seeds = _settings_with_flags(args), None if args.seeds is None else _parse_seeds(args.seeds)

    from .reproduce import find_jobs, reproduce
    from .tables import plan_table
    from .tuning import SEEDS

    preset, data_dir, out = settings.pop("preset", "lesson"), settings.pop("data_dir", None), args.out.expanduser()
    runs = plan_table(args.name, preset, settings, seeds)
    if set(seeds or ()) & set(SEEDS):
        notice(f"Seeds {SEEDS[0]} to {SEEDS[-1]} are the ones that tuning uses. Report results on others.")
    if args.dry_run:
        from .report.groups import describe_run

        for job in find_jobs(runs, out):
            targets = f"; then kNN on {' and '.join(map(str, job.planned.targets))}" if job.planned.targets else ""
            print(f"{job.state:<8}  {job.folder.name}: {describe_run(job.planned.config)}{targets}")
        print(f"\n{len(runs)} runs. Their settings are valid. No data was read, and nothing was written.")
        return
    records = reproduce(runs, out, data_dir, _say)

    from .report import build_report

    print()
    _publish(build_report(records, [], out, args.name), out, args.name)


def report(args: argparse.Namespace) -> None:
    root = args.dir.expanduser()
    if not root.is_dir():
        raise KitError(f"{root} is not a folder. Give one that holds runs, at any depth.")

    from .records import find_records
    from .report import build_report

    records, problems = find_records(root)
    if not records:
        advice = f"{root} holds no readable result.json. Give a folder that `c2asr run` or `c2asr table` wrote into."
        raise KitError("\n".join([advice, *problems]))
    _publish(build_report(records, problems, root), args.out or root, "report")


def _publish(content: "Report", out: Path, stem: str) -> None:
    from .report import as_text, write_report

    try:
        _say(as_text(content))
    finally:  # the files are wanted even if the reader of a pipe has left
        first, *others = write_report(content, out, stem)
    print(f"\nThe report is in {first}, and beside it as {', '.join(path.suffix for path in others)}")


def notebooks(args: argparse.Namespace) -> None:
    settings = _parse_settings(args.set)

    from .teach.batch_run import run_lessons

    folder = run_lessons(args.lessons, args.out, settings, say=_say)
    print(f"\nThe executed notebooks, their HTML and their figures are in {folder}")
