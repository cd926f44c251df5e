# SPDX-License-Identifier: GPL-2.0
"""Fixtures for the tests of brbe-profile."""
import shutil
from pathlib import Path

import pytest
from brbe.steps import capture


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    capture(["aarch64-linux-gnu-gcc", "-O1", "-Wall", "-Werror", "-D_GNU_SOURCE",
             "-mcpu=neoverse-v1", "-mbranch-protection=standard",
             Path(__file__).with_name("subject.c"), "-o", folder / "subject"])
    return folder / "subject"


@pytest.fixture
def folder(tmp_path, built):
    """A folder with an awkward name, and subject.c's program in it"""
    folder = tmp_path / "it's a $folder, this"
    folder.mkdir()
    shutil.copy(built, folder)
    return folder
