# SPDX-License-Identifier: GPL-2.0
"""Builds the kernels, and the source and headers that tests build against."""
from pathlib import Path

from . import kconfig, sources, survey, usertree
from .cache import digest, is_current, link, publish, scratch
from .git import git
from .kbuild import kbuild, require
from .patch import File, read_text
from .paths import BUILD, CONFIGS, REPO, from_variable
from .series import Series
from .steps import Failure
from .sync import Overlay, base_key

NOT_COMPILED = ("Documentation/", "MAINTAINERS", "tools/arch/", "tools/perf/", "tools/testing/")


def upstream() -> Path:
    """The tree that the series goes on: the user's, or else Debian's."""
    if tree := from_variable("KERNEL"):
        usertree.check_version(tree)
        return tree
    return sources.linux()


def unpatched() -> tuple[Path, Overlay]:
    """That tree, as one in the cache and the files that differ from it."""
    return usertree.snapshot(upstream()) if from_variable("KERNEL") else (upstream(), {})


def patched() -> tuple[Path, Overlay]:
    """The same with the series. A tree that has it already is taken as it is."""
    files = survey.missing_files(Series(REPO), upstream())
    base, overlay = unpatched()
    return base, {**overlay, **files}


def compiled(overlay: Overlay) -> Overlay:
    return {path: file for path, file in overlay.items() if not path.startswith(NOT_COMPILED)}


def options(flavour: str = "") -> kconfig.Options:
    fragments = [CONFIGS / f"{name}.config" for name in ("base", flavour) if name]
    if not fragments[-1].exists():
        raise Failure(f"there is no kernel flavour {flavour}: {fragments[-1]} is missing")
    return kconfig.read(*fragments)


def stock_options() -> kconfig.Options:
    """Debug information would lengthen the build by a fifth, and the code is the same without."""
    return {"CONFIG_DEBUG_INFO_NONE": "y",
            **{option: value for option, value in options().items()
               if "BRBE" not in option and "DEBUG_INFO" not in option}}


def source() -> None:
    with kbuild("source", *patched()) as tree:
        link(tree.src, BUILD / "linux")


def headers() -> None:
    base, overlay = patched()
    uapi = {path: file for path, file in overlay.items() if "/uapi/" in path}
    key = digest(base_key(base), uapi)
    with kbuild("headers", base, uapi) as tree:
        if not is_current(tree.obj / "key", key):
            tree.make("installing the kernel's headers", "headers")
            (tree.obj / "key").write_text(key)
        link(tree.obj / "usr", BUILD / "usr")


def _image(name: str, base: Path, overlay: Overlay, wanted: kconfig.Options, out: Path,
           strict: bool = True) -> None:
    overlay = compiled(overlay)
    key = digest(base_key(base), overlay, wanted)
    stamp = out / "Image.key"
    if is_current(stamp, key) and (out / "Image").exists():
        return
    with kbuild(name, base, overlay) as tree:
        lost = tree.configure(wanted)
        if strict:
            require(lost)
        tree.make("compiling Linux (about 1500 lines and 15 minutes on 2 cores, the first time)",
                  "Image")
        stamp.unlink(missing_ok=True)
        publish(tree.obj / "arch/arm64/boot/Image", out / "Image")
        publish(tree.obj / "vmlinux", out / "vmlinux")
        publish(tree.obj / ".config", out / "config")
        link(tree.obj, out / "linux-obj")
        stamp.write_text(key)


def build(flavour: str = "") -> None:
    name, out = f"kernel-{flavour}".rstrip("-"), BUILD / flavour
    if flavour == "mainline":
        _image(name, sources.mainline(), {}, options(flavour), out, strict=False)
    elif flavour == "unpatched":
        _image(name, *unpatched(), stock_options(), out)
    else:
        _image(name, *patched(), options(flavour), out)


def mutant(mutation: Path, out: Path = BUILD / "mutant") -> None:
    """Build out/Image with a diff on top of the series, reusing the main kernel's objects."""
    base, overlay = patched()
    diff = read_text(mutation)
    with scratch() as tree:
        git(tree, "init", "--quiet")
        paths = [entry.split("\t")[2]
                 for entry in git(tree, "apply", "--numstat", "-z", stdin=diff).split("\0")[:-1]]
        for path in paths:
            if file := overlay.get(path, File.at(base / path)):
                file.write(tree / path)
        git(tree, "apply", stdin=diff)
        overlay = {**overlay, **{path: File.at(tree / path) for path in paths}}
    _image("kernel", base, overlay, options(), out)
