"""Completion, by pressing Tab in each shell that is installed."""

import os
import re
import shutil

from harness import BUILD, TIRFLAT, InFolder
from terminal import Terminal

# What is typed before Tab, and the arguments that stand on the line after it.
LINES = {
    "redu": "reduce",
    "ker": "kernel.tir",
    "diff --pro": "diff --prove",
    "run --allow": "run --allow-unset",
    "--emit cu": "--emit cuda",
    "--emit=cu": "--emit=cuda",
    "--emit ker": "--emit ker",
    "-p flatten,swizzle-t": "-p flatten,swizzle-tiles",
    "--print-after=swizzle-t": "--print-after=swizzle-tiles",
    "-o ker": "-o kernel.tir",
    "--config=ker": "--config=kernel.tir",
    "run two": "run two words.tir",
    "run --arg A=ker": "run --arg A=kernel.tir",
}
# Stands in for the program, so that Enter shows the line.
ECHO = f"""#!/bin/sh
case "$*" in *--complete*) exec "{TIRFLAT}" "$@";; esac
echo "got <$*>"
"""


class CompletionTest(InFolder):
    def offered(self, *args: str) -> list[str]:
        *before, word = args
        return [line.split("\t")[0] for line in self.call(TIRFLAT, *before, "--complete", word).stdout.splitlines()]

    def test_it_offers_what_the_help_shows(self) -> None:
        *commands, files = self.offered("")
        self.assertEqual(files, "<files>")
        self.assertLessEqual({"run", "diff", "reduce", "tune"}, set(commands))
        for command in ([], *([name] for name in commands)):
            text = self.call(TIRFLAT, *command, "--help").stdout
            self.assertIn(" ".join(["tirflat", *command, "[OPTIONS]"]), text)
            flags = re.findall(r"^ +(?:-\w, *)?(--[\w-]+)", text, re.MULTILINE)
            self.assertEqual(sorted(self.offered(*command, "--")), sorted(flags))
        passes = re.findall(r"^\S+", self.call(TIRFLAT, "--list-passes").stdout, re.MULTILINE)
        self.assertEqual(self.offered("-p", ""), passes)
        self.assertEqual(self.offered("--color="), ["--color=auto", "--color=always", "--color=never"])
        self.assertEqual(self.offered("-j", ""), [])

    def press_tab_in(self, shell: str, *args: str, setup: str) -> None:
        if not shutil.which(shell):
            self.skipTest(f"{shell} is not installed")
        prefix = self.folder / "prefix"
        self.call("cmake", "--install", BUILD, "--prefix", prefix, "--component", "completion")
        self.write("prefix/bin/tirflat", ECHO).chmod(0o755)
        self.write("kernel.tir", "")
        self.write("two words.tir", "")
        env = {
            "HOME": str(prefix),
            "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "XDG_DATA_DIRS": str(prefix / "share"),
            "TERM": "dumb",
        }
        # Without this folder, fish starts to read all the manual pages.
        (prefix / ".local/share/fish/generated_completions").mkdir(parents=True)
        terminal = self.enterContext(Terminal(shell, *args, cwd=self.folder, env=env))
        terminal.type(f"{setup}; tirflat ready\r")
        terminal.wait_for("got <ready>")
        for typed, expected in LINES.items():
            with self.subTest(typed):
                terminal.shown = ""
                terminal.type(f"tirflat {typed}\t\r")
                self.assertEqual(terminal.wait_for("got <(.*)>")[1], expected)

    def test_bash(self) -> None:
        self.press_tab_in("bash", "--norc", setup="source ~/share/bash-completion/completions/tirflat")

    def test_zsh(self) -> None:
        self.press_tab_in("zsh", "-f", setup="fpath+=(~/share/zsh/site-functions); autoload compinit; compinit -u")

    def test_fish(self) -> None:
        self.press_tab_in("fish", setup="true")
