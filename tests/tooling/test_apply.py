# SPDX-License-Identifier: GPL-2.0
"""make apply, and KERNEL= with the other targets."""
import pytest
from brbe import usertree
from brbe.apply import apply
from brbe.git import commit_base, git
from brbe.steps import Failure
from brbe.sync import sync
from toy import UPSTREAM, contents, write_files


@pytest.fixture(params=["plain", "git"])
def make_tree(request, home):
    def make(changes={}):
        write_files(home / "mine", {**UPSTREAM, **changes})
        if request.param == "git":
            commit_base(home / "mine")
        return home / "mine"
    return make


def refused(toy, tree, error):
    before = contents(tree), usertree.is_git(tree) and git(tree, "rev-parse", "HEAD")
    with pytest.raises(Failure, match=error):
        apply(toy.series, tree)
    assert (contents(tree), usertree.is_git(tree) and git(tree, "rev-parse", "HEAD")) == before


def test_applies_once(toy, make_tree):
    tree = make_tree()
    apply(toy.series, tree)
    assert contents(tree) == contents(toy.tree)
    if usertree.is_git(tree):
        log = "log", "--format=%an %ad %B", "brbe-base.."
        assert git(tree, *log) == toy.git(*log)
    refused(toy, tree, "already has the series")


@pytest.mark.parametrize("changes, error", [
    ({"Makefile": "VERSION = 6\nPATCHLEVEL = 1\nSUBLEVEL = 12\n"}, "is Linux 6.1.12"),
    ({"Makefile": "VERSION = 6\nPATCHLEVEL = 12\nSUBLEVEL = 8\n"}, "6.12.8; .*sched_task"),
    ({"Makefile": "all:\n"}, "not the top of a Linux"),
    ({"other.c": "changed\n"}, "(?s)0003-other.* does not apply.*other.c"),
    ({"drivers/new.c": "mine\n"}, "0002-driver.*drivers/new.c"),
])
def test_a_refused_tree_is_unchanged(toy, make_tree, changes, error):
    refused(toy, make_tree(changes), error)


def test_a_dirty_tree_is_refused(toy):
    commit_base(toy.base)
    write_files(toy.base, {"Makefile": UPSTREAM["Makefile"] + "# mine\n"})
    refused(toy, toy.base, "(?s)not committed.*Makefile")


def test_a_hook_that_rejects_the_last_patch_undoes_the_rest(toy):
    commit_base(toy.base)
    hook = toy.base / ".git/hooks/applypatch-msg"
    hook.write_text('#!/bin/sh\n! grep "Use it" "$1"\n')
    hook.chmod(0o755)
    refused(toy, toy.base, "git am")


def test_the_copy_of_a_users_tree_follows_it(make_tree, home):
    tree = make_tree()
    assert usertree.snapshot(tree)[1] == {}
    write_files(tree, {"core.c": "edited\n", "added file.c": "added\n"})
    (tree / "other.c").unlink()
    assert contents(sync(*usertree.snapshot(tree), home / "parent")) == contents(tree)
