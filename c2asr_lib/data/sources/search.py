"""Looking for a benchmark's files in the user's data folder."""

from collections.abc import Iterable
from pathlib import Path

from ...errors import KitError
from .faults import reading

_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")


def places(root: Path, *names: str) -> list[Path]:
    """Where a dataset may lie: the subfolders of `root` with one of these lower-case names, then `root` itself."""
    with reading(root):
        if not root.is_dir():
            return []
        return [*(path for path in sorted(root.iterdir()) if path.name.lower() in names and path.is_dir()), root]


def is_image(name: str) -> bool:
    return not name.startswith(".") and name.lower().endswith(_IMAGE_SUFFIXES)


def image_files(folder: Path) -> list[Path]:
    """In the same order on every file system."""
    with reading(folder):
        return sorted((path for path in folder.iterdir() if is_image(path.name)), key=lambda path: path.name)


def all_or_none(folder: Path, names: Iterable[str]) -> list[Path]:
    """Files that belong together. To find only some of them is an error."""
    paths = [folder / name for name in names]
    missing = [path.name for path in paths if not path.is_file()]
    if 0 < len(missing) < len(paths):
        found = next(path.name for path in paths if path.is_file())
        raise KitError(f"{folder} has {found} but lacks {', '.join(missing)}. Add the rest from a fresh copy.")
    return [] if missing else paths


def not_found(title: str, root: Path | None, layouts: Iterable[str], *, downloadable: bool) -> KitError:
    if root is None:
        problem = f"{title} is never downloaded, and no data folder was given"
    else:
        problem = f"No {title} in {root}{'' if root.is_dir() else ', which is not a folder'}"
    fix = "Correct --data-dir, or leave it out to download the data" if downloadable else "Point --data-dir at it"
    return KitError("\n".join([f"{problem}. {fix}. The folder must hold one of:", *(f"  {x}" for x in layouts)]))
