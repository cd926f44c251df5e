# SPDX-License-Identifier: GPL-2.0
"""The series' version, which is that of the checkout."""
from .bases import BASE
from .git import git
from .paths import REPO


def version() -> str:
    """The base, and the last commit's time and name. Debian's tools take it and sort by it."""
    if not (REPO / ".git").exists():
        return f"{BASE}+unknown"
    commit = git(REPO, "log", "-1", "--date=format:%Y%m%d.%H%M%S", "--format=%cd.g%h").strip()
    edited = git(REPO, "--no-optional-locks", "status", "--porcelain", "--untracked-files=no")
    return f"{BASE}+git{commit}" + ".dirty" * bool(edited)
