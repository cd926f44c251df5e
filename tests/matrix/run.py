# SPDX-License-Identifier: GPL-2.0
"""The slow checks: what a distribution does to the series. An argument selects some by name."""
import lzma
import re
import shutil
import sys
from functools import partial

import compiling
from brbe import kconfig, kernel, package, sources, tap
from brbe.apt import Apt
from brbe.cache import once, scratch
from brbe.git import git
from brbe.kbuild import ARM64, kbuild
from brbe.patch import File
from brbe.paths import BUILD, REPO
from brbe.series import Series
from brbe.steps import Failure, capture, exit_with, step
from brbe.vm import Machine

CLANG = ("ARCH=arm64", "LLVM=1", "CC=ccache clang")
ARM = ("ARCH=arm", "CROSS_COMPILE=arm-linux-gnueabihf-", "CC=ccache arm-linux-gnueabihf-gcc")
BRBE = {"CONFIG_ARM64_BRBE": "y"}
# Our configuration, with no debugging information to slow the compiler down.
OURS = {**kernel.options(), "CONFIG_DEBUG_INFO_DWARF4": "n", "CONFIG_DEBUG_INFO_NONE": "y"}
# What must hold in each variation of it, and the toolchain.
VARIATIONS = {
    "BRBE off": ({"CONFIG_ARM64_BRBE": "n", "CONFIG_KVM": "y"}, ARM64),
    "KVM off": ({**BRBE, "CONFIG_KVM": "n"}, ARM64),
    "PERF_EVENTS off": ({"CONFIG_PERF_EVENTS": "n", "CONFIG_KVM": "y"}, ARM64),
    "BPF off": ({**BRBE, "CONFIG_BPF_SYSCALL": "n"}, ARM64),
    "PREEMPT_RT": ({**BRBE, "CONFIG_PREEMPT": "n", "CONFIG_PREEMPT_RT": "y"}, ARM64),
    "64K pages": ({**BRBE, "CONFIG_ARM64_64K_PAGES": "y"}, ARM64),
    "clang": (BRBE, CLANG),
    "32-bit Arm": (dict.fromkeys(["CONFIG_MMU", "CONFIG_ARCH_MULTIPLATFORM", "CONFIG_ARCH_MULTI_V7",
                                  "CONFIG_ARCH_VIRT", "CONFIG_ARM_PMUV3"], "y"), ARM),
}


def with_series(options, required, toolchain=ARM64, rest="allnoconfig"):
    name = {ARM64: "matrix", CLANG: "matrix-clang", ARM: "matrix-arm"}[toolchain]
    base, after = kernel.patched()
    compiling.check(name, base, kernel.unpatched()[1], after, options, required, toolchain, rest)


def debian_config():
    def make(work):
        files = Apt(work, *sources.DEBIAN_12, arch="arm64").unpack("linux-config-6.12", work / "p")
        packed = files / "usr/src/linux-config-6.12/config.arm64_none_arm64.xz"
        (work / "config").write_bytes(lzma.decompress(packed.read_bytes()))
        return work / "config"
    with_series(kconfig.read(once("sources/debian-arm64.config", make)), BRBE, rest="alldefconfig")


def debian_13():
    base = sources.linux(sources.DEBIAN_13)
    compiling.check("matrix", base, {}, Series(REPO).files(base), OURS, BRBE)


def each_patch():
    series = Series(REPO)
    base, overlay = kernel.unpatched()
    overlay, built = dict(overlay), []
    with series.applied(kernel.upstream()) as commits:
        for name, commit in zip(series.patches,
                                git(commits, "rev-list", "--reverse", "brbe-base..").split()):
            patch = series.patches[name]
            git(commits, "checkout", "--quiet", commit)
            files = kernel.compiled({path: File.at(commits / path)
                                     for path in (*patch.changed_files, *patch.new_files)})
            if not files:
                continue
            overlay.update(files)
            with kbuild("matrix", base, overlay) as tree:
                try:
                    tree.configure(OURS)
                    built = compiling.objects(tree, compiling.WITNESSES | set(overlay))
                    tree.make(f"compiling {name}", "KCFLAGS=-Werror", *built)
                    compiling.require_linkable(tree, built)
                except Failure as error:
                    raise Failure(f"after {name}: {error}") from None


def manual():
    base, after = kernel.patched()
    folders = {path.removeprefix("Documentation/").rpartition("/")[0]
               for path in after if path.startswith("Documentation/") and path.endswith(".rst")}

    def warnings(overlay):
        with kbuild("matrix-manual", base, overlay) as tree:
            shutil.rmtree(tree.obj / "Documentation", ignore_errors=True)
            return compiling.warnings(
                tree.make("running Sphinx", f"SPHINXDIRS={' '.join(folders)}", "htmldocs"), tree)

    if ours := warnings(after):
        compiling.require_no_new(ours, warnings(kernel.unpatched()[1]))


def debian_source_package():
    """Follows the tarball's own instructions."""
    with scratch() as work:
        dsc = Apt(work, *sources.DEBIAN_13, sources=True).download_source("linux")
        step("matrix", "unpacking Debian's source package",
             ["dpkg-source", "--no-copy", "-x", dsc, "linux"], cwd=work)
        capture(["tar", "-xf", package.dist()], work)
        dist = work / package.NAME
        commands = (dist / "README").read_text().partition("source package:")[2].split("\n\n")[1]
        capture(["sh", "-ec", commands], work / "linux", env={"BRBE": str(dist)})
        for path, file in Series(REPO).new_files.items():
            if (work / "linux" / path).read_bytes() != file.content:
                raise Failure(f"{path} differs")


def deb():
    with scratch() as work:
        capture(["dpkg-deb", "--extract", package.deb(), work])
        (image,) = work.glob("boot/vmlinuz-*")
        result = Machine(kernel=image).run(
            ["sh", "-ec", "perf record -j any,u -c 10007 ls -R /etc >&2; perf script -F brstack"])
    if len(re.findall(r"0x\w+/0x\w+/", result.stdout)) < 1000:
        raise Failure(f"too few branches:\n{result.stdout}{result.stderr}")


def fresh_clone():
    with scratch() as work:
        capture(["git", "clone", REPO.as_uri(), work / "a clone"])
        step("matrix", "running the demo in a fresh clone", ["make", "demo"], cwd=work / "a clone")
        if "cycles:" not in (work / "a clone" / BUILD.name / "demo/report.txt").read_text():
            raise Failure("the report has no branch")


CHECKS = {
    "config: Debian's": debian_config,
    **{f"config: {name}": partial(with_series, OURS, *variation)
       for name, variation in VARIATIONS.items()},
    "each patch builds": each_patch,
    "Debian 13's kernel": debian_13,
    "Debian's source package": debian_source_package,
    "Sphinx": manual,
    "deb": deb,
    "fresh clone": fresh_clone,
}

if __name__ == "__main__":
    chosen = {name: check for name, check in CHECKS.items() if re.search(sys.argv[1], name)}
    exit_with(lambda: tap.run(chosen) if chosen else sys.exit(f"no check matches {sys.argv[1]}"))
