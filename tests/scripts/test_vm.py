# SPDX-License-Identifier: GPL-2.0
"""scripts/vm, make shell and make demo."""
import re
import subprocess
import time

import pytest
from brbe.paths import BUILD, REPO


def vm(*arguments):
    return subprocess.run([REPO / "scripts/vm", *arguments], capture_output=True)


def test_arguments_files_output_and_status_come_through(home):
    (home / "in").write_bytes(b"\0\xff\r\n")
    words = ["a b", "", "$HOME", "it's", '"', "--smp", "*", "two\nlines"]
    done = vm("--share", home, "--", "sh", "-c",
              'sleep 1000 & cat in; printf "%s|" "$@" >out;'
              "echo 1 >&2; echo 2 >/dev/stderr; exit 7",
              "sh", *words)
    assert (done.returncode, done.stdout, done.stderr) == (7, b"\0\xff\r\n", b"1\n2\n")
    assert (home / "out").read_text().split("|")[:-1] == words


def test_the_clock_jumps_only_when_asked():
    def uptime(command, *options):
        done = vm(*options, "--", "sh", "-c", f"{command} >&2; cat /proc/uptime")
        return float(done.stdout.split()[0])

    # The machine waits for its files in real time, and runs far fewer than 10 seconds of code.
    start = time.monotonic()
    assert uptime("perf --version") < time.monotonic() - start + 10
    # Without a jump, this would run into the timeout.
    assert uptime("sleep 3000", "--skip-idle") > 3000


@pytest.mark.parametrize("mode, line", [
    ("vhe", ": VHE mode initialized"), ("nvhe", "Hyp nVHE mode initialized"),
    ("hvhe", "Hyp hVHE mode initialized"),
    ("protected", "Protected hVHE mode initialized"), ("el1", "started at EL1")])
def test_modes(mode, line, home):
    done = vm("--mode", mode, "--smp", "2", "--log", home / "log", "--", "nproc")
    assert (done.returncode, done.stdout) == (0, b"2\n")
    assert line in (home / "log").read_text()


@pytest.mark.parametrize("arguments, error", [
    (["--", "sh", "-c", "echo 'WARNING: CPU: 0 PID: 1' >/dev/kmsg"], "the kernel complained"),
    (["--append", "init=/usr/bin/true", "--", "true"], "Kernel panic"),
    (["--", "busybox", "poweroff", "-f"], "stopped before the command ended"),
    (["--timeout", "1", "--", "sh", "-c", "while :; do :; done"], "timed out"),
    (["--cpu", "nonsense=1", "--", "true"], "nonsense' not found"),
    (["--kernel", "/no/Image", "--", "true"], "/no/Image is missing"),
    (["--share", "/no/folder", "--", "true"], "not a folder"),
])
def test_a_bad_boot_fails(arguments, error):
    done = vm(*arguments)
    assert done.returncode == 125
    assert error in done.stderr.decode()


def test_a_complaint_from_the_model_fails(home):
    wrapper = home / "qemu"
    wrapper.write_text('#!/bin/sh\necho "brbe: unpredictable: this" >&2\n')
    wrapper.chmod(0o755)
    done = vm("--qemu", wrapper, "--", "true")
    assert done.returncode == 125
    assert b"an unpredictable use" in done.stderr


def test_no_program_takes_on_the_identity_of_whoever_unpacked_it():
    done = vm("--", "find", "/usr/bin", "/usr/sbin", "-perm", "/6000")
    assert (done.returncode, done.stdout) == (0, b"")


def test_a_cgroup_can_be_profiled():
    done = vm("--", "sh", "-ec", """
        cd /sys/fs/cgroup; stat -fc %T .; mkdir job; echo $$ >job/cgroup.procs; cd /tmp
        perf record -N -a -b -e cycles:u -c 10007 -G job true 2>&1""")
    assert re.match(rb"(?s)cgroup2fs\n.*\([1-9]\d* samples\)", done.stdout), done


def test_make_shell(home):
    with subprocess.Popen(["timeout", "1800", "make", "shell", f"DIR={home}"], cwd=REPO,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as shell:
        while shell.stdout.read(1) not in (b"#", b""):
            pass
        shell.communicate(b"perf --version >version; exit\n")
    assert shell.returncode == 0
    assert (home / "version").read_text().startswith("perf version")


@pytest.mark.early
def test_make_demo():
    done = subprocess.run(["make", "demo"], cwd=REPO, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "emulator" in done.stderr
    report = (BUILD / "demo/report.txt").read_text()
    assert len(re.findall(r"\w+ unifdef\.c:\d+ \(.*cycles:\d+", report)) > 20
