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
    """The patches in root/patches, whose new files are at their own paths under root."""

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
                              for path in patch.changed_files}

    @contextmanager
    def applied(self, base: Path) -> Iterator[Path]:
        """A git repository of just the files that the series touches, a commit for each patch."""
        with scratch() as tree:
            for path in self.changed_files:
                if file := File.at(base / path):
                    file.write(tree / path)
            commit_base(tree)
            for name, patch in self.patches.items():
                try:
                    self._commit(patch, base, tree)
                except Failure as error:
                    raise Failure(f"{name} does not apply to {base}: {error}") from None
            yield tree

    def _commit(self, patch: Patch, base: Path, tree: Path) -> None:
        if patch.hunks:
            git(tree, "apply", stdin=patch.hunks)
        for path in patch.new_files:
            if os.path.lexists(base / path):
                raise Failure(f"{path} is there already")
            self.new_files[path].write(tree / path)
        git(tree, "add", "--force", "--all")
        git(tree, "commit", "--quiet", "--cleanup=whitespace", "--file=-",
            stdin=f"{patch.subject}\n\n{patch.message}", **identity(patch.author, patch.date))

    def files(self, base: Path) -> dict[str, File | None]:
        """Each file that the series touches, as it leaves it; None if it deletes it."""
        with self.applied(base) as tree:
            return {path: File.at(tree / path)
                    for path in sorted({*self.changed_files, *self.new_files})}
