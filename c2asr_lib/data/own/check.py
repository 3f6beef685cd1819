"""What `c2asr check-data` says about a user's dataset."""

from dataclasses import dataclass, field
from typing import Any

from ...config import Config, read_groups
from ...errors import KitError
from ...support.text import printable
from ..scenarios import split_classes
from .splitting import Survey, survey_of


@dataclass(frozen=True)
class DatasetCheck:
    config: Config
    survey: Survey | None  # None if the dataset is past a limit, or cannot be read at all
    problems: list[str]
    tasks: list[list[int]] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        rows = self.survey.rows[""] if self.survey else {}
        classes = {name: {split: len(splits[split]) for split in ("train", "test")} for name, splits in rows.items()}
        return {"classes": classes, "problems": self.problems}

    def as_text(self) -> str:
        parts = [[self.config.dataset]]
        if self.survey and self.survey.has_images:
            parts += [self._counts(self.survey), self._tasks(self.survey), self._remarks(self.survey)]
        parts.append(
            ["Problems:", *(f"  {problem}" for problem in self.problems)] if self.problems else ["No problems."]
        )
        if self.survey and self.survey.bad_files and not self.survey.problems:
            parts.append(["A run with --set skip_bad_files=true leaves out the bad files, as the counts above do."])
        return "\n\n".join("\n".join(map(printable, lines)) for lines in parts if lines)

    def _counts(self, survey: Survey) -> list[str]:
        splits = ["train", *survey.listing.splits[""] & {"valid"}, "test"]
        lines = ["".join(f"{split:>9}" for split in splits) + "  class"]
        for name, rows in survey.rows[""].items():  # the name comes last, as its width on a terminal is unknown
            lines.append("".join(f"{len(rows[split]):>9,}" for split in splits) + f"  {name}")
        return lines

    def _tasks(self, survey: Survey) -> list[str]:
        classes, groups = list(survey.rows[""]), self.config.task_groups
        names = read_groups(groups) if groups else range(1, len(self.tasks) + 1)
        lines = [
            f"Task {name}: {', '.join(classes[label] for label in task)}"
            for name, task in zip(names, self.tasks, strict=False)
        ]
        return lines + ["With one task, nothing can be forgotten. Two tasks need four classes."] * (len(lines) == 1)

    def _remarks(self, survey: Survey) -> list[str]:
        if "test" not in survey.listing.splits[""]:
            split = f"There is no test split, so {100 * self.config.test_fraction:g}% of each class is held out."
        elif "valid" in survey.listing.splits[""]:
            split = "The splits are your own. The validation images are scored only when tuning."
        else:
            split = "The split is your own."
        return [split, *survey.notes, *survey.listing.remarks]


def examine(config: Config) -> DatasetCheck:
    try:
        survey = survey_of(config)
    except KitError as error:
        return DatasetCheck(config, None, [str(error)])
    problems, tasks = survey.problems + survey.bad_files, []
    if not survey.problems:
        try:
            tasks = split_classes(config)
        except KitError as error:
            problems.append(str(error))
    return DatasetCheck(config, survey, problems, tasks)
