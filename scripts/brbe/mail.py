# SPDX-License-Identifier: GPL-2.0
"""Writes a series as plain mail-format patches."""
import shutil
from pathlib import Path

from .cache import scratch
from .git import BASE_TAG, git, identity
from .patch import read_text
from .series import Series

COVER = "cover-letter.txt"


def write(series: Series, base: Path, out: Path) -> list[Path]:
    """Replace out with the patches, a quilt series file and any cover letter; list the patches."""
    with series.applied(base) as tree, scratch() as work:
        mails = work / "mails"
        mails.mkdir()
        if series.patches:
            last = [*series.patches.values()][-1]
            git(tree, "format-patch", "--cover-letter", "--zero-commit", "--no-signature",
                "--no-renames", "--filename-max-length=80", "-o", mails, BASE_TAG,
                **identity(last.author, last.date))
            _write_cover(mails / "0000-cover-letter.patch", series.root / "patches" / COVER)
        names = sorted(path.name for path in mails.glob("*.patch"))
        (mails / "series").write_text("".join(f"{name}\n" for name in names))
        out.parent.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(out, ignore_errors=True)
        shutil.move(mails, out)
    return [out / name for name in names]


def _write_cover(template: Path, source: Path) -> None:
    """The source's first line is the subject. No *.patch may match the result."""
    if source.exists():
        subject, _, body = read_text(source).partition("\n")
        (template.parent / COVER).write_text(
            read_text(template).replace("*** SUBJECT HERE ***", subject, 1)
            .replace("*** BLURB HERE ***", body.strip("\n"), 1))
    template.unlink()
