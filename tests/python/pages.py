"""Reads the code out of the manual's pages."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    """The language and the code of each fenced block."""
    return FENCED.findall((ROOT / page).read_text("utf-8"))


def prose(page):
    return FENCED.sub("", (ROOT / page).read_text("utf-8"))


def commands(code):
    """The commands in a block for the shell, without their comments."""
    lines = code.replace("\\\n", "").splitlines()
    return [command for line in lines if (command := re.sub(r"(^|\s)#.*", "", line).strip())]
