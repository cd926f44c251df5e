# SPDX-License-Identifier: GPL-2.0
"""The stored form of a patch: mail headers, message, names of new files, hunks."""
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from .steps import Failure

FORM = re.compile(
    r"From: (?P<author>.+ <.+>)\nDate: (?P<date>.+)\n"
    r"Subject: \[PATCH\] (?P<subject>.+(?:\n .+)*)\n\n"
    r"(?P<message>(?s:.*?))^---\n(?P<new>(?:New-file: .+\n)*)\n*(?P<hunks>diff --git (?s:.*))?",
    re.MULTILINE)


def read_text(path: Path) -> str:
    return path.read_bytes().decode(errors="surrogateescape")


@dataclass(frozen=True)
class File:
    content: bytes
    executable: bool = False

    @classmethod
    def read(cls, path: Path) -> "File":
        return cls(path.read_bytes(), bool(path.stat().st_mode & 0o100))

    @classmethod
    def at(cls, path: Path) -> "File | None":
        return cls.read(path) if path.is_file() else None

    def write(self, path: Path) -> None:
        """Replace the file, since the old one may be a hard link to upstream's."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_bytes(self.content)
        path.chmod(0o755 if self.executable else 0o644)


@dataclass(frozen=True)
class Patch:
    author: str
    date: str
    subject: str
    message: str
    new_files: tuple[str, ...]
    hunks: str

    @classmethod
    def read(cls, path: Path) -> "Patch":
        match = FORM.fullmatch(read_text(path))
        if not match:
            raise Failure(f"{path} is not a stored patch. Expected From:, Date:, Subject: [PATCH], "
                          "the message, ---, New-file: lines, then git's hunks")
        patch = cls(match["author"], match["date"], match["subject"].replace("\n", ""),
                    match["message"], tuple(re.findall("New-file: (.+)", match["new"])),
                    match["hunks"] or "")
        for name in *patch.new_files, *patch.changed_files:
            if name.startswith("/") or ".." in PurePosixPath(name).parts:
                raise Failure(f"{path} names {name}, which is outside the tree")
        return patch

    @property
    def changed_files(self) -> list[str]:
        return re.findall(r"^diff --git a/(.+) b/\1$", self.hunks, re.MULTILINE)

    def stored(self) -> File:
        text = (f"From: {self.author}\nDate: {self.date}\nSubject: [PATCH] {self.subject}\n\n"
                f"{self.message}---\n"
                + "".join(f"New-file: {name}\n" for name in self.new_files)
                + (f"\n{self.hunks}" if self.hunks else ""))
        return File(text.encode(errors="surrogateescape"))
