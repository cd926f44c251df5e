# SPDX-License-Identifier: GPL-2.0
"""The cache, the steps of a build, and the Makefile."""
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from brbe import cache, kconfig, kernel, lint, perf, steps, tap
from brbe.patch import File
from brbe.paths import BUILD, REPO
from brbe.steps import Failure
from brbe.sync import sync
from toy import UPSTREAM, contents, write_files


def make(*arguments):
    return subprocess.run(["make", *arguments], cwd=REPO, env=steps.environment(),
                          capture_output=True, text=True)


def test_sync_touches_only_what_changed_and_never_upstream(home):
    write_files(home / "base", UPSTREAM)
    upstream = contents(home / "base")
    overlay = {"core.c": File(b"ours"), "other.c": File(b"ours"), "new/file.c": File(b"new")}
    src = sync(home / "base", overlay, home / "parent")
    assert contents(src) == {**upstream, **overlay}
    written = (src / "core.c").stat().st_mtime_ns
    (home / "base/litter").touch()
    (home / "base/litter").unlink()
    sync(home / "base", {"core.c": File(b"ours")}, home / "parent")
    assert contents(src) == {**upstream, "core.c": File(b"ours")}
    assert (src / "core.c").stat().st_mtime_ns == written
    assert (src / "other.c").stat().st_mtime_ns >= written
    assert contents(home / "base") == upstream


def test_a_cache_entry_is_made_once_and_never_by_halves(home):
    def broken(work):
        (work / "half").touch()
        raise Failure("broken")

    def slow(work):
        calls.append(steps.capture(["sh", "-c", "sleep 0.2; touch whole"], work))
        return work / "whole"

    calls = []
    with pytest.raises(Failure):
        cache.once("entry", broken)
    with ThreadPoolExecutor() as pool:
        (entry,) = set(pool.map(cache.once, ["entry"] * 3, [slow] * 3))
    assert entry.exists() and len(calls) == 1


def test_publishing_does_not_disturb_a_reader(home):
    write_files(home, {"Image": "old", "built": "new"})
    with (home / "Image").open() as reader:
        cache.publish(home / "built", home / "Image")
        assert (reader.read(), (home / "Image").read_text()) == ("old", "new")


def test_a_failed_step_shows_the_end_of_its_log(home, monkeypatch):
    monkeypatch.setattr(steps, "BUILD", home)
    with pytest.raises(Failure, match=r"(?s)step count failed.*count.log.*\| 100$"):
        steps.step("count", "counting", ["sh", "-c", "seq 100; false"])


def test_options_that_did_not_stick_are_found(home):
    write_files(home, {"a": "CONFIG_A=y\nCONFIG_B=y\nCONFIG_C=y\nCONFIG_D=8\n",
                       "b": "# CONFIG_B is not set\n# CONFIG_E is not set\n",
                       "got": "CONFIG_A=y\nCONFIG_D=4\nCONFIG_E=y\n"})
    assert kconfig.lost(kconfig.read(home / "a", home / "b"), home / "got") == [
        "CONFIG_C=y", "CONFIG_D=8", "CONFIG_E=n"]


def test_tests_and_manuals_are_no_input_to_the_image():
    paths = ["drivers/perf/arm_brbe.c", "tools/testing/selftests/x.c", "Documentation/x.rst"]
    assert [*kernel.compiled(dict.fromkeys(paths))] == paths[:1]


def test_only_perfs_own_code_is_an_input_to_it():
    paths = ["tools/perf/util/branch.c", "tools/include/x.h", "drivers/perf/arm_brbe.c",
             "tools/testing/selftests/x.c", "tools/perf/Documentation/x.txt",
             "tools/perf/tests/shell/x.sh"]
    assert [*perf.compiled(dict.fromkeys(paths))] == paths[:2]


def test_a_second_make_builds_nothing():
    targets = "qemu", "kernel", "headers", "rootfs", "host-perf"
    assert make(*targets).returncode == 0
    built = (BUILD / "Image").stat()
    again = make(*targets)
    assert (again.returncode, again.stdout) == (0, "")
    assert [line for line in again.stderr.splitlines() if not line.startswith("[wait]")] == []
    assert (BUILD / "Image").stat().st_ino == built.st_ino


def test_a_path_given_to_make_stays_text(tmp_path):
    name = f"{tmp_path}/a $(shell false) `b` \"c\" it's $HOME;"
    assert f"error: {name} is not the top" in make("apply", f"KERNEL={name}").stderr


@pytest.mark.parametrize("output, passed, failed", [
    ("1..2\nok 1\nok 2 b\n  not ok 1 nested\nokay\n", 2, 0),
    ("1..1\nok 1\nok 1\n1..1\n", 2, 0),
    ("1..2\nok 1\nnot ok 2\n", 1, 1),
    ("1..2\nok 1\nok 2 b # SKIP no BRBE\n", 1, 1),
    ("1..3\nok 1\n", 1, 1),
    ("ok 1\n", 1, 1),
    ("1..0 # SKIP\n", 0, 1),
    ("1..1\nok 1\nBail out!\n", 1, 1),
])
def test_tap_is_judged(output, passed, failed):
    got = tap.judge(output)
    assert (got[0], len(got[1])) == (passed, failed)


def test_the_runner_adds_up_and_heeds_exit_statuses(home):
    (home / "Makefile").write_text("toy-good: shared\n\t@echo 1..2; echo ok; echo ok\n"
                                   "toy-dies: | shared\n\t@echo 1..1; echo ok; false\n"
                                   "shared:\n\t@sleep 0.5; echo built >>$@\n")
    for suites, status, last in [(["toy-good", "toy-dies"], 1, "3 passed, 1 failed"),
                                 (["toy-good"], 0, "2 passed, 0 failed")]:
        done = subprocess.run([sys.executable, "-m", "brbe", "suites", *suites], cwd=home,
                              capture_output=True, text=True)
        assert (done.returncode, done.stdout.splitlines()[-1]) == (status, last)
    assert (home / "shared").read_text() == "built\n"


def test_an_exception_excuses_only_its_type_and_files():
    report = ["a/x.c:1: CHECK:CAMELCASE: no\n", "b/x.c:1: CHECK:CAMELCASE: no\n",
              "a/x.c:2: ERROR:SPACING: no\n"]
    exceptions = "CAMELCASE a/* The architecture's names.\nSPACING a/*\n"
    assert lint.unexcused("".join(report), exceptions) == "".join(report[1:])
