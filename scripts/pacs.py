"""Making `pacs-64` from PACS, and keeping the results of runs on it without the folder's path.

python -m scripts.pacs shrink PACS pacs-64
python -m scripts.pacs keep runs/adapt data/results/adapt
"""

import argparse
import atexit
import shutil
import tempfile
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

from PIL import Image

from c2asr_lib import Config
from c2asr_lib.store.identity import naming_digest
from c2asr_lib.store.scan import find_records

NAME = "pacs-64"
DOMAINS = ("photo", "art_painting", "cartoon", "sketch")


def shrink(source: Path, target: Path) -> None:
    """`source` holds DOMAIN/CLASS/IMAGE, as PACS does."""
    files = [file for domain in DOMAINS for file in (source / domain).glob("*/*") if file.suffix in (".jpg", ".png")]
    if len(files) != 9991:
        raise SystemExit(f"{source} has {len(files):,} of PACS's 9,991 images. Give the folder that holds its domains.")
    for file in files:
        small = (target / file.relative_to(source)).with_suffix(".jpg")
        small.parent.mkdir(parents=True, exist_ok=True)
        with Image.open(file) as image:
            image.convert("RGB").resize((64, 64), Image.Resampling.LANCZOS).save(small, quality=90)


@cache
def stand_in() -> Path:
    """A folder in the layout of PACS. A sweep file can then be expanded, and its records found, without the images."""
    folder = Path(tempfile.mkdtemp()) / NAME
    atexit.register(shutil.rmtree, folder.parent)
    for domain, name, number in product(DOMAINS, ("dog", "horse"), range(5)):
        (folder / domain / name).mkdir(parents=True, exist_ok=True)
        Image.effect_noise((64, 64), 50).save(folder / domain / name / f"{number}.png")
    return folder


def without_path(config: Config) -> Config:
    return config.model_copy(update={"dataset": NAME}) if Path(config.dataset).name == NAME else config


def keep(source: Path, target: Path) -> None:
    for record in find_records(source)[0]:
        if record.result:
            config = without_path(record.config)
            name = f"{config.method}-{naming_digest(config)}-seed{config.seed}"
            replace(record.result, config=config).save(target / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=("shrink", "keep"))
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    args = parser.parse_args()
    {"shrink": shrink, "keep": keep}[args.step](args.source, args.target)


if __name__ == "__main__":
    main()
