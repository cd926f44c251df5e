# SPDX-License-Identifier: GPL-2.0
"""Writes the commits of a contributor's git tree back as a stored series.

The tree remembers both sides as they were when it was made or last exported. That lets an
export write only what changed in the tree, and refuse if the checkout changed that too.
A patch is known by its subject, a new file by its path.
"""
import json
import re
from collections.abc import Mapping
from pathlib import Path

from .cache import digest
from .git import BASE_TAG, git
from .patch import File, Growth, Patch
from .series import Series
from .steps import Failure, say

State = dict[str, str]


def _state(patches: list[Patch], files: Mapping[str, File]) -> State:
    return {**{_label(patch): digest(patch) for patch in patches},
            **{path: digest(file) for path, file in files.items()}}


def _label(patch: Patch) -> str:
    return f'the patch "{patch.subject}"'


def stored_state(root: Path) -> State:
    series = Series(root)
    return _state([*series.patches.values()], series.new_files)


def _memory(tree: Path) -> Path:
    return tree / git(tree, "rev-parse", "--git-path", "brbe-export.json").rstrip("\n")


def remember(tree: Path, checkout: State) -> None:
    patches, files = read_commits(tree)
    _memory(tree).write_text(json.dumps([_state(patches, files), checkout]))


def read_commits(tree: Path) -> tuple[list[Patch], dict[str, File]]:
    """The patches after the base tag, and the new files that they own."""
    if git(tree, "rev-list", "--merges", f"{BASE_TAG}..HEAD"):
        raise Failure(f"{tree} has a merge commit; rebase it onto {BASE_TAG}")
    patches: list[Patch] = []
    files: dict[str, File] = {}
    for commit in git(tree, "rev-list", "--reverse", f"{BASE_TAG}..HEAD").split():
        author, date, subject, message = git(
            tree, "log", "-1", "--pretty=format:%an <%ae>%x00%aD%x00%s%x00%b", commit).split("\0")
        if any(patch.subject == subject for patch in patches):
            raise Failure(f'two commits have the subject "{subject}"')
        if re.search(r"^(---\s*$|--- |diff -)", message, re.MULTILINE):
            raise Failure(f'the message of "{subject}" has a line that git am takes for a diff')
        own = _own_files(tree, commit, subject, files)
        new = [path for path in own if path not in files]
        grown = [Growth.between(path, files[path], own[path]) for path in own if path in files]
        files.update(own)
        hunks = git(tree, "diff-tree", "--patch", "--no-commit-id", "--diff-filter=a", commit,
                    "--", *(f":(exclude,literal){growth.path}" for growth in grown))
        # Blob hashes would change with every edit to an earlier patch or to upstream.
        hunks = re.sub(r"^index \w+\.\.\w+.*\n", "", hunks, flags=re.MULTILINE)
        if not (own or hunks) or re.search("^Binary files ", hunks, re.MULTILINE):
            raise Failure(f'"{subject}" is empty or changes a binary file')
        patches.append(Patch(author, date, subject, message, tuple(new), tuple(grown), hunks))
    return patches, files


def _own_files(tree: Path, commit: str, subject: str, owned: Mapping[str, File]) -> dict[str, File]:
    """The files that the commit adds, and those that it changes which an earlier one added."""
    new = {}
    fields = git(tree, "diff-tree", "-r", "-z", "--no-commit-id", commit).split("\0")
    for change, path in zip(fields[::2], fields[1::2]):
        _, mode, _, blob, status = change.split()
        if path in owned and status == "D":
            raise Failure(f'"{subject}" removes {path}, which an earlier commit added. '
                          "Fold the change into that commit")
        if mode == "120000":
            raise Failure(f'"{subject}" has the symbolic link {path}, which cannot be stored')
        if status == "A" or path in owned:
            content = git(tree, "cat-file", "blob", blob).encode(errors="surrogateescape")
            new[path] = File(content, mode == "100755")
    return new


def file_names(subjects: list[str], known: Mapping[str, str]) -> dict[str, str]:
    """Name the patches in order. Known ones keep their slug, and their number where they can."""
    numbers = sorted(int(known[subject][:4]) for subject in subjects if subject in known)
    freed = sorted(int(name[:4]) for subject, name in known.items() if subject not in subjects)
    names, number = {}, 0
    for subject in subjects:
        if subject in known:
            wanted, slug = numbers.pop(0), known[subject][5:]
        else:
            # A reworded patch takes the number that its old subject had.
            wanted = next((n for n in freed if number < n < min(numbers, default=10000)), 0)
            slug = re.sub(r"\W+", "-", subject.lower(), flags=re.ASCII)[:60].strip("-") + ".patch"
        number = max(wanted, number + 1)
        names[subject] = f"{number:04}-{slug}"
    return names


def export(root: Path, tree: Path) -> None:
    if not (tree / ".git").exists():
        raise Failure(f"{tree} is not a git tree; name one with TREE=path")
    if dirty := git(tree, "status", "--porcelain", "--untracked-files=no"):
        raise Failure(f"{tree} has changes that are not committed:\n{dirty.rstrip()}")
    if not git(tree, "branch", "--show-current"):
        raise Failure(f"{tree} is on no branch; finish the rebase first")
    patches, files = read_commits(tree)
    series = Series(root)
    memory = _memory(tree)
    tree_was, checkout_was = json.loads(memory.read_text()) if memory.exists() else ({}, {})
    tree_is = _state(patches, files)
    checkout_is = _state([*series.patches.values()], series.new_files)
    checkout_is.update({path: digest(File.read(root / path))
                        for path in files if (root / path).exists()})
    changed = {key for key in {*tree_was, *tree_is} if tree_was.get(key) != tree_is.get(key)}
    clashes = sorted(key for key in changed
                     if checkout_is.get(key) not in (checkout_was.get(key), tree_is.get(key)))
    if clashes:
        raise Failure("nothing was exported, because both the tree and the checkout changed "
                      + ", ".join(clashes))

    wanted = _patch_files(series, patches, changed, set(tree_was))
    wanted.update({path: files.get(path) for path in changed & {*files, *series.new_files}})
    writes = {path: file for path, file in wanted.items() if file != File.at(root / path)}
    for path, file in sorted(writes.items()):
        say(f"[export] {'writing' if file else 'removing'} {root / path}")
        if file:
            file.write(root / path)
        else:
            (root / path).unlink()
    if not writes:
        say("[export] nothing changed")
    memory.write_text(json.dumps(
        [tree_is, {**checkout_was, **{key: tree_is.get(key) for key in changed}}]))


def _patch_files(series: Series, patches: list[Patch], changed: set[str],
                 seen: set[str]) -> dict[str, File | None]:
    """What each file in patches/ must become. One that the tree never had is left alone."""
    ours = {patch.subject: name for name, patch in series.patches.items()
            if _label(patch) in seen | changed}
    kept = [patch for patch in patches if patch.subject in ours or _label(patch) in changed]
    names = file_names([patch.subject for patch in kept], ours)
    wanted: dict[str, File | None] = {f"patches/{name}": None for name in ours.values()}
    for patch in kept:
        wanted[f"patches/{names[patch.subject]}"] = (
            patch.stored() if _label(patch) in changed
            else File.read(series.root / "patches" / ours[patch.subject]))
    return wanted
