# SPDX-License-Identifier: GPL-2.0
"""A series as this repository stores it, and what it makes of an upstream tree."""
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .cache import scratch
from .git import commit_base, git, identity
from .patch import File, Patch
from .steps import Failure


class Series:
    """The patches in root/patches, whose new files are at their own paths under root.

    Such a file is stored as the last patch leaves it. If later patches change it, undoing their
    hunks gives the version that its own patch adds.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.patches = {path.name: Patch.read(path)
                        for path in sorted(root.glob("patches/[0-9][0-9][0-9][0-9]-*.patch"))}
        self.new_files: dict[str, File] = {}
        for name, patch in self.patches.items():
            for path in patch.new_files:
                if path in self.new_files:
                    raise Failure(f"{name}: the new file {path} belongs to an earlier patch")
                if not (root / path).is_file():
                    raise Failure(f"{name}: its new file {root / path} is missing")
                self.new_files[path] = File.read(root / path)
        self.changed_files = {path for patch in self.patches.values()
                              for path in patch.changed_files} - {*self.new_files}

    def _own(self, option: str, patch: Patch) -> list[str]:
        """git apply's option, for each of the series' own files that the patch changes."""
        return [f"{option}={path}" for path in patch.changed_files if path in self.new_files]

    def _first_versions(self) -> dict[str, File]:
        with scratch() as tree:
            git(tree, "init", "--quiet")
            for path, file in self.new_files.items():
                file.write(tree / path)
            for name, patch in reversed(self.patches.items()):
                if own := self._own("--include", patch):
                    try:
                        git(tree, "apply", "--reverse", *own, stdin=patch.hunks)
                    except Failure as error:
                        raise Failure(f"{name} no longer fits a file that was edited here; make "
                                      f"that edit in a tree from `make kernel-tree`: {error}")
            return {path: File.read(tree / path) for path in self.new_files}

    @contextmanager
    def applied(self, base: Path, last_versions: bool = False) -> Iterator[Path]:
        """A git repository of just the files that the series touches, a commit for each patch.

        With last_versions each new file is added as it is stored, so only the end is true.
        """
        added = self.new_files if last_versions else self._first_versions()
        with scratch() as tree:
            for path in self.changed_files:
                if file := File.at(base / path):
                    file.write(tree / path)
            commit_base(tree)
            for name, patch in self.patches.items():
                try:
                    if patch.hunks:
                        skipped = self._own("--exclude", patch) if last_versions else []
                        git(tree, "apply", *skipped, stdin=patch.hunks)
                    _commit(patch, added, base, tree)
                except Failure as error:
                    raise Failure(f"{name} does not apply to {base}: {error}") from None
            yield tree

    def files(self, base: Path) -> dict[str, File | None]:
        """Each file that the series touches, as it leaves it; None if it deletes it."""
        with self.applied(base, last_versions=True) as tree:
            return {path: File.at(tree / path)
                    for path in sorted({*self.changed_files, *self.new_files})}


def _commit(patch: Patch, added: dict[str, File], base: Path, tree: Path) -> None:
    for path in patch.new_files:
        if os.path.lexists(base / path):
            raise Failure(f"{path} is there already")
        added[path].write(tree / path)
    git(tree, "add", "--force", "--all")
    git(tree, "commit", "--quiet", "--allow-empty", "--cleanup=whitespace", "--file=-",
        stdin=f"{patch.subject}\n\n{patch.message}", **identity(patch.author, patch.date))
