# SPDX-License-Identifier: GPL-2.0
"""Compiles what the series touches, and finds the warnings that it adds."""
import re
from collections import Counter

from brbe import kernel
from brbe.kbuild import ARM64, kbuild, require
from brbe.steps import Failure, capture

# Compiled even if untouched, because the series changes headers and macros that they use.
WITNESSES = {
    "arch/arm64/kernel/head.S",
    "arch/arm64/kvm/arm.c",
    "arch/arm64/kvm/hyp/nvhe/hyp-init.S",
    "arch/arm64/kvm/hyp/nvhe/switch.c",
    "arch/arm64/kvm/hyp/vhe/switch.c",
    "drivers/perf/arm_pmu.c",
    "drivers/perf/arm_pmuv3.c",
}


def warnings(output, tree):
    """Without line numbers, which the series moves."""
    return Counter(re.sub(r":\d+|\bline \d+", "", line.replace(f"{tree.src}/", ""))
                   for line in output.splitlines() if re.search(r"(?i)\b(warning|error):", line))


def require_no_new_warning(name, base, before, after, work, toolchain=ARM64):
    """Run work(tree) with the overlay `after`. If that warns, compare with `before`."""
    with kbuild(name, base, after, toolchain) as tree:
        new = warnings(work(tree), tree)
    if new:
        with kbuild(name, base, before, toolchain) as tree:
            new -= warnings(work(tree), tree)
    if new:
        raise Failure("new warnings:\n" + "\n".join(new))


def objects(tree, sources, architecture="arm64"):
    """The objects that this configuration makes of these sources, from a dry run of kbuild."""
    folders = {path.partition("/hyp/")[0] if "/hyp/" in path else path.rpartition("/")[0]
               for path in sources if path.endswith((".c", ".S"))
               and (not path.startswith("arch/") or path.startswith(f"arch/{architecture}/"))}
    tree.make("preparing", "prepare")
    for folder in folders:
        for old in (tree.obj / folder).rglob("*.o"):
            if "vdso" not in old.parts:
                old.unlink()
    plan = tree.make("listing the objects", "--dry-run", *(f"{folder}/" for folder in folders))
    found = re.findall(r" -c -o (\S+\.o) (\S+\.[cS])\b", plan)
    return sorted({target for target, source in found
                   if str((tree.obj / source).resolve().relative_to(tree.src.parent))
                   .removeprefix("src/") in sources})


def require_linkable(tree, built):
    """No link is made, so look for names of ours that no object defines."""
    undefined, defined = (
        set(capture(["aarch64-linux-gnu-nm", "--just-symbols", option, *built], tree.obj).split())
        for option in ("--undefined-only", "--defined-only"))
    if missing := [name for name in undefined - defined if "brbe" in name]:
        raise Failure(f"undefined: {' '.join(missing)}")


def check(name, base, before, after, options, required, toolchain=ARM64, rest="allnoconfig"):
    """Compile with W=1 and sparse. The `required` options must hold in the patched tree."""
    after = kernel.compiled(after)
    sources = WITNESSES | {path for path in after if after[path] != before.get(path)}
    architecture = toolchain[0].removeprefix("ARCH=")
    passes = []

    def work(tree):
        lost = tree.configure({**options, **required}, rest)
        built = objects(tree, sources, architecture)
        output = tree.make(f"compiling {len(built)} objects", "W=1", "C=1", *built)
        if not passes:
            require([setting for setting in lost if setting.partition("=")[0] in required])
            if not built:
                raise Failure("kbuild listed no object")
            require_linkable(tree, built)
            print(f"# {' '.join(path.rpartition('/')[2] for path in built)}")
        passes.append(output)
        return output

    require_no_new_warning(name, base, before, after, work, toolchain)
