"""Listing a folder of class folders or of task folders, which may lie inside train/, val/ and test/."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from ...support.text import counted, some_of
from .listing import NO_LABEL, SPLITS, Entry, Listing, Reading, composed, is_hidden, is_picture, natural_order

_NEEDED = "It needs a folder of images for each of at least two classes"


class _Folder(NamedTuple):
    """One level of the tree, without its hidden entries."""

    path: Path
    folders: list[Path]
    pictures: list[str]
    others: list[str]


def list_folder(root: Path, reading: Reading) -> Listing:
    return _Walk(root, reading).listing


class _Walk:
    def __init__(self, root: Path, reading: Reading) -> None:
        self.root, self.listing = root, Listing(reading)
        self.loose: list[str] = []
        self.not_pictures: list[str] = []
        self.opened: dict[Path, _Folder] = {}

        top = self.open(root)
        homes = self.split_folders(top)
        if reading.kind == "classes":
            self.add_splits(top, homes, "")
        elif reading.kind == "tasks" and homes.get("train", top).folders:
            self.add_tasks(top, homes)
        else:
            self.listing.choose_tasks([composed(root.name)])
            for task in self.listing.tasks:
                self.add_splits(top, homes, task)
            self.listing.is_bare = bool(top.pictures) and not top.folders
            if self.listing.is_bare and self.table():
                self.listing.notes.append(
                    "The images are read without labels. If the CSV file beside them has those, give it as the dataset."
                )
        if self.loose:
            where = f"any {'class' if self.listing.needs_labels else 'task'} folder"
            self.listing.notes.append(f"Outside {where}, and so not used: {counted(len(self.loose), 'image')}.")
            self.listing.remarks.append(f"The images outside {where} are {some_of(self.loose)}.")
        if self.not_pictures:
            self.listing.remarks.append(f"Passed over, as they are not named as images: {some_of(self.not_pictures)}.")

    def open(self, path: Path) -> _Folder:
        if path in self.opened:
            return self.opened[path]
        folder = self.opened[path] = _Folder(path, [], [], [])
        self.listing.watched.append(str(path))
        try:
            with os.scandir(path) as found:
                items = sorted((item for item in found if not is_hidden(item.name)), key=lambda item: item.name)
        except OSError as error:
            self.listing.problems.append(f"Cannot read the folder {path}: {error.strerror}. Check its permissions.")
            return folder
        for item in items:
            linked = path / item.name if item.is_symlink() else None
            if os.path.isdir(linked) if linked else item.is_dir():  # noqa: PTH112 (Path.is_dir can raise)
                folder.folders.append(path / item.name)
            elif is_picture(item.name):
                folder.pictures.append(item.name)
            elif linked and not os.path.exists(linked):  # noqa: PTH110
                self.listing.bad_files.append(f"{self.name_of(linked)}: it is a link that leads nowhere")
            else:
                folder.others.append(item.name)
        return folder

    def name_of(self, path: Path) -> str:
        return composed(path.relative_to(self.root).as_posix())

    def split_folders(self, top: _Folder) -> dict[str, _Folder]:
        """Each split's folder, or nothing if `top` holds the classes itself. A class may be called `train`."""
        named: dict[str, list[_Folder]] = {}
        for path in top.folders:
            # One word of the name is enough. Otherwise seg_train and seg_test would be taken for two classes.
            roles = {SPLITS[word] for word in re.findall("[a-z]+", path.name.lower()) if word in SPLITS}
            if len(roles) == 1:
                named.setdefault(roles.pop(), []).append(self.open(path))
        homes = {split: folders[0] for split, folders in named.items()}
        train = homes.get("train")
        holds_classes = train is not None and len(train.folders) > len(train.pictures) // 100
        by_name_alone = bool(top.folders) and all(path.name.lower() in SPLITS for path in top.folders)
        if not by_name_alone and not (
            train and holds_classes and (len(homes) > 1 or train.path.name.lower() in SPLITS)
        ):
            return {}

        problems = self.listing.problems
        for folders in named.values():
            if len(folders) > 1:
                problems.append(f"{top.path} has {some_of(f.path.name for f in folders)}. Keep one of them.")
        if train is None:
            problems.append(f"{top.path} has {some_of(path.name for path in top.folders)}, but no 'train'. Add it.")
        taken = {folder.path for folders in named.values() for folder in folders}
        spare = [path.name for path in top.folders if path not in taken and self.pictures_below(path)]
        if spare and len(homes) == 1:
            problems.append(
                f"{top.path} has images in {some_of(spare)}, beside a folder 'train' with folders in it. If that one "
                "holds the classes, give it as the dataset. If it is a class itself, rename it, say to 'trains'."
            )
        elif spare:
            self.listing.notes.append(f"Beside the splits, and so not used: {counted(len(spare), 'folder')} of images.")
            self.listing.remarks.append(f"The folders beside the splits are {some_of(spare)}.")
        return homes

    def add_tasks(self, top: _Folder, homes: dict[str, _Folder]) -> None:
        """The splits may lie round the tasks, as `homes` does, or inside each task."""
        places: dict[str, list[tuple[str, Path]]] = {}
        for split, home in (homes or {"train": top}).items():
            for path in home.folders:
                places.setdefault(composed(path.name), []).append((split, path))
        self.loose += [self.name_of(home.path / name) for home in (*homes.values(), top) for name in home.pictures]
        self.listing.choose_tasks(sorted(places, key=natural_order))
        for task in self.listing.tasks:
            for split, path in places[task]:
                folder = self.open(path)
                self.add_splits(folder, {split: folder} if homes else self.split_folders(folder), task)

    def add_splits(self, top: _Folder, homes: dict[str, _Folder], task: str) -> None:
        homes = homes or {"train": top}
        for split, home in homes.items():
            self.add_classes(home, split, task)
        if top not in homes.values():
            self.add_unlabelled(top, "train", task)

    def add_unlabelled(self, folder: _Folder, split: str, task: str) -> None:
        if self.listing.needs_labels:
            self.loose += [self.name_of(folder.path / name) for name in folder.pictures]
        else:
            self.add_pictures(folder, NO_LABEL, split, task)
            self.not_pictures += [self.name_of(folder.path / name) for name in folder.others]

    def add_pictures(self, folder: _Folder, label: str, split: str, task: str) -> None:
        start, place = f"{self.name_of(folder.path)}/".removeprefix("./"), f"{folder.path}{os.sep}"
        self.listing.entries += [Entry(start + composed(p), place + p, label, split, task) for p in folder.pictures]

    def add_classes(self, home: _Folder, split: str, task: str) -> None:
        self.listing.splits[task].add(split)
        if self.listing.needs_labels and len(home.folders) < (2 if split == "train" else 1):
            self.listing.problems.append(self.too_few_classes(home, split))
        self.add_unlabelled(home, split, task)
        siblings = {path.name for path in home.folders}
        for path in home.folders:
            label, inner = composed(path.name), {folder.name for folder in self.open(path).folders}
            roles = {SPLITS.get(name.lower()) for name in inner}
            if "train" in roles and roles & {"valid", "test"} and len(siblings) > 1:
                self.listing.problems.append(
                    f"{path} has the splits inside a class. Put the classes inside the splits, as in train/{label}/."
                )
            elif label.lower() in SPLITS and inner & siblings - {path.name}:
                self.listing.problems.append(
                    f"{path} holds classes, but lies among them. Move the other class folders into a folder 'train'."
                )
            self.listing.classes[task].append(label)
            for folder in self.pictures_below(path, self.not_pictures):
                self.add_pictures(folder, label, split, task)

    def pictures_below(self, start: Path, others: list[str] | None = None) -> list[_Folder]:
        """The folders that hold pictures, each once. Other files' names are added to `others`, if it is given."""
        visited = {above.resolve() for above in start.parents}  # so that a link back up the tree is not followed
        waiting, found = [start], []
        while waiting:
            path = waiting.pop()
            if (real := path.resolve()) in visited:
                continue
            visited.add(real)
            folder = self.open(path)
            found += [folder] if folder.pictures else []
            waiting += reversed(folder.folders)
            if others is not None:
                others += [self.name_of(path / name) for name in folder.others]
        return found

    def table(self) -> Path | None:
        files = [self.root / name for name in self.open(self.root).others]
        return next((path for path in files if path.suffix.lower() in (".csv", ".tsv")), None)

    def too_few_classes(self, home: _Folder, split: str) -> str:
        found = f"{home.path} has {counted(len(home.pictures), 'image')} and {counted(len(home.folders), 'folder')}"
        if table := self.table():
            advice = f" If {table} has the labels, give that file as the dataset."
        elif split != "train":
            advice = " If its images have no labels, move it away, or give the training folder as the dataset."
        elif home.folders:
            advice = f" If the classes are inside {home.folders[0]}, give that folder as the dataset."
        elif home.pictures:
            advice = " To train without labels, set scenario=domain."
        else:
            advice = f" Its other files are {some_of(home.others)}; unpack any archive first." if home.others else ""
        return f"{found}. {_NEEDED}.{advice}"
