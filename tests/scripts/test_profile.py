# SPDX-License-Identifier: GPL-2.0
"""make profile."""
import re
import shutil
import subprocess

import pytest
from brbe import profile
from brbe.paths import BUILD, REPO
from brbe.steps import capture

PROGRAM = r"""
#include <stdio.h>
#include <string.h>
int step(int);
int main(int argc, char **argv)
{
    char line[99], *volatile text = line;
    FILE *file = fopen(argv[1], "r");
    int sum = 0;

    fputs(fgets(line, sizeof(line), file), stdout);
    if (fgets(line, sizeof(line), stdin))
        fputs(line, stdout);
    for (int i = 2; i < argc; i++)
        printf("<%s>", argv[i]);
    for (int i = 0; i < 200000; i++)
        sum += step(strlen(text));
    fputs("done", fopen("result", "w"));
    return sum ? 3 : 4;
}
"""


@pytest.fixture
def folder(home):
    for name in "bin", "data", "libs", "work":
        (home / name).mkdir()
    (home / "main.c").write_text(PROGRAM)
    (home / "step.c").write_text("int step(int n) { return n + 1; }\n")
    (home / "data/in put").write_text("from the file\n")
    return home


def compile_in(folder, *arguments):
    capture(["aarch64-linux-gnu-gcc", "-O1", *arguments], folder)


def dynamic_program(folder):
    compile_in(folder, "-shared", "-fPIC", "-o", "libs/libstep.so", "step.c")
    compile_in(folder, "-o", "bin/my prog", "main.c", "-Llibs", "-lstep")


def script(folder, *arguments):
    return subprocess.run([REPO / "scripts/profile", "--timeout", "1800", *arguments],
                          cwd=folder / "work", capture_output=True, text=True)


def branches(perf_data):
    return capture([BUILD / "bin/perf", "script", "-i", perf_data, "-F", "brstacksym"])


def test_a_dynamic_program_through_make(folder):
    dynamic_program(folder)
    (folder / "stdin").write_text("from stdin\n")
    done = subprocess.run(
        ["make", "profile", f"PROG={folder}/bin/my prog", f"DIR={folder}/work",
         r"""ARGS="../data/in put" '$(HOME) `id`' it\'s '' -x""", f"LIBS={folder}/libs",
         f"STDIN={folder}/stdin", f"OUT={folder}/work/out.data", "PERF_ARGS=-j any_call,u"],
        cwd=REPO, capture_output=True, text=True)
    assert done.stdout == "from the file\nfrom stdin\n<$(HOME) `id`><it's><><-x>", done.stderr
    assert "Error 3" in done.stderr and "the model's" in done.stderr
    assert (folder / "work/result").read_text() == "done"
    calls = branches(folder / "work/out.data")
    assert len(re.findall(r"main\+0x\w+/(step|strlen)@plt", calls)) > 100
    assert not re.search(r"step\+0x\w+/main", calls)


def test_symbols_of_the_program_its_library_and_debians(folder):
    dynamic_program(folder)
    done = script(folder, "--libraries", "../libs", "../bin/my prog", "../data/in put")
    assert done.returncode == 3, done.stderr
    assert len(re.findall(r"step\+0x\w+/main", branches(folder / "work/perf.data"))) > 100
    listed = capture([BUILD / "bin/perf", "buildid-list", "-i", folder / "work/perf.data"])
    (libc,) = re.findall(r"^\w+ (.*/libc\.so\.6)$", listed, re.MULTILINE)
    assert "AArch64" in capture(["readelf", "--file-header", libc])


def test_a_static_program(folder):
    compile_in(folder, "-static", "-o", "work/prog", "main.c", "step.c")
    done = script(folder, "./prog", folder / "data/in put", "--smp", "a b")
    assert (done.returncode, done.stdout) == (3, "from the file\n<--smp><a b>"), done.stderr
    assert len(re.findall(r"main\+0x\w+/step\+0x0", branches(folder / "work/perf.data"))) > 100


@pytest.mark.parametrize("arguments, error", [
    (["../bin/absent"], "absent: no such file"),
    (["../main.c"], "not an ELF program"),
    (["../bin/arm32"], "is for ARM, not for arm64"),
    (["../bin/unexecutable"], "not executable"),
    (["../bin/musl"], "needs the loader /lib/ld-musl-aarch64.so.1"),
    (["../bin/my prog"], "needs the library libstep.so"),
    (["--perf-args", "--nonsense", "../bin/my prog"], "wrote no profile"),
    (["--perf-args", "-o x", "../bin/my prog"], "name the profile with"),
    (["--output", "absent/perf.data", "../bin/my prog"], "absent: no such folder"),
    (["--share", "/", "../bin/my prog"], "cannot share /"),
])
def test_the_cause_is_named(folder, arguments, error):
    dynamic_program(folder)
    compile_in(folder, "-o", "bin/musl", "main.c", "step.c",
               "-Wl,--dynamic-linker=/lib/ld-musl-aarch64.so.1")
    elf = (folder / "bin/my prog").read_bytes()
    (folder / "bin/arm32").write_bytes(elf[:18] + b"\x28" + elf[19:])
    shutil.copyfile(folder / "bin/my prog", folder / "bin/unexecutable")
    done = script(folder, *arguments)
    assert done.returncode == 125
    assert error in done.stderr


def test_given_options_displace_only_their_own_defaults():
    assert profile.perf_options(["-F99", "-b"]) == ["--event=cycles:u", "-F99", "-b"]
