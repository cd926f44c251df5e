# SPDX-License-Identifier: GPL-2.0
"""Applies the series to the user's own tree, wholly or not at all."""
import os
from pathlib import Path

from . import mail, usertree
from .cache import scratch
from .series import Series
from .steps import Failure, capture, say


def apply(series: Series, tree: Path) -> None:
    usertree.check_version(tree)
    if usertree.has_series(tree, series):
        raise Failure(f"{tree} already has the series")
    files = series.files(tree)
    for path in files:
        folder = next(parent for parent in (tree / path).parents if parent.exists())
        if not os.access(folder, os.W_OK):
            raise Failure(f"cannot write to {folder}")
    if usertree.is_git(tree):
        _commit(series, tree)
    else:
        for path, file in files.items():
            if file:
                file.write(tree / path)
            else:
                (tree / path).unlink()
    say(f"[apply] {len(series.patches)} patches applied to {tree}")


def _commit(series: Series, tree: Path) -> None:
    """These commits are the user's, so git runs with their identity and settings."""
    def git(*arguments: str | Path) -> str:
        return capture(["git", *arguments], tree)

    if dirty := git("status", "--porcelain", "--untracked-files=no"):
        raise Failure(f"{tree} has changes that are not committed:\n{dirty.rstrip()}")
    for state in "rebase-apply", "rebase-merge", "MERGE_HEAD":
        if (tree / git("rev-parse", "--git-path", state).rstrip("\n")).exists():
            raise Failure(f"{tree} is in the middle of a rebase, a merge or git am")
    git("var", "GIT_COMMITTER_IDENT")
    with scratch() as work:
        mails = mail.write(series, tree, work / "mails")
        try:
            git("am", "--keep-cr", "--keep-non-patch", *mails)
        except Failure:
            git("am", "--abort")
            raise
