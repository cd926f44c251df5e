# SPDX-License-Identifier: GPL-2.0
"""A series as this repository stores it, and what it makes of an upstream tree."""
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import layout
from .bases import BASE, LTS, TESTED, paths_on
from .cache import scratch
from .git import commit_base, git, identity
from .patch import File, Patch
from .steps import Failure, say

Versions = dict[str, dict[str, File]]
ADVICE = """
The series was last tested on Linux {0}. To build that, fetch linux-{0}.tar.xz from
kernel.org and name it with SOURCE=path. To refresh the patch, see "Follow upstream" in
docs/contributing.md"""


class Series:
    """A base's patches in root/patches, whose new files are at their own paths under root.

    Such a file is stored as the last patch leaves it.
    """

    def __init__(self, root: Path, base: str = BASE) -> None:
        self.root = root
        self.base = base if base in layout.bases(root) else ""
        self.patches = layout.read(root, self.base)
        self.new_files: dict[str, File] = {}
        for name, patch in self.patches.items():
            for growth in patch.grown_files:
                if growth.path not in self.new_files:
                    raise Failure(f"{name}: no earlier patch adds {growth.path}")
            for path in patch.new_files:
                if path in self.new_files:
                    raise Failure(f"{name}: the new file {path} belongs to an earlier patch")
                stored = root / paths_on(LTS, path)
                if not stored.is_file():
                    raise Failure(f"{name}: its new file {stored} is missing")
                self.new_files[path] = File.read(stored)
        self.changed_files = {path for patch in self.patches.values()
                              for path in (*patch.changed_files, *patch.removed_files)}

    def own_files(self) -> Versions:
        """For each patch, the series' own files that it adds or grows, as it leaves them."""
        files, versions = dict(self.new_files), {}
        for name, patch in reversed(self.patches.items()):
            versions[name] = {path: files[path] for path in patch.new_files}
            for growth in patch.grown_files:
                versions[name][growth.path] = files[growth.path]
                files[growth.path] = growth.undo(files[growth.path])
        return versions

    @contextmanager
    def applied(self, base: Path, own: Versions | None = None) -> Iterator[Path]:
        """A git repository of just the files that the series touches, a commit for each patch."""
        own = self.own_files() if own is None else own
        with scratch() as tree:
            for path in self.changed_files:
                if file := File.at(base / path):
                    file.write(tree / path)
            commit_base(tree)
            removed: set[str] = set()
            skipped = []
            for name, patch in self.patches.items():
                removed.update(patch.removed_files)
                try:
                    for path in patch.new_files:
                        if path not in removed and os.path.lexists(base / path):
                            raise Failure(f"{path} is there already")
                    _commit(patch, own.get(name, {}), tree)
                except Failure as error:
                    if _has(patch, tree):
                        skipped.append(patch.subject)
                        git(tree, "commit", "--allow-empty", "--message=Skipped",
                            **identity(patch.author, patch.date))
                        continue
                    advice = ADVICE.format(TESTED[self.base]) if self.base else ""
                    raise Failure(f"{name} does not apply to {base}: {error}{advice}") from None
            for subject in skipped:
                say(f'[series] skipped "{subject}": the tree has it already')
            yield tree

    def files(self, base: Path) -> dict[str, File | None]:
        """Each file that the series touches, as it leaves it; None if it deletes it."""
        with self.applied(base, own={}) as tree:
            return {**{path: File.at(tree / path) for path in sorted(self.changed_files)},
                    **self.new_files}


def _has(patch: Patch, tree: Path) -> bool:
    try:
        git(tree, "apply", "--reverse", "--check", stdin=patch.hunks)
    except Failure:
        return False
    return not (patch.own_files or patch.removed_files)


def _commit(patch: Patch, own: dict[str, File], tree: Path) -> None:
    if patch.hunks:
        git(tree, "apply", stdin=patch.hunks)
    for path in patch.removed_files:
        if not (tree / path).exists():
            raise Failure(f"{path}, which it removes, is not there")
        (tree / path).unlink()
    for path, file in own.items():
        file.write(tree / path)
    git(tree, "add", "--force", "--all")
    git(tree, "commit", "--quiet", "--allow-empty", "--cleanup=whitespace", "--file=-",
        stdin=f"{patch.subject}\n\n{patch.message}", **identity(patch.author, patch.date))
