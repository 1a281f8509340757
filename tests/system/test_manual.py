"""Keeps the manual true: its examples, its links, the names that it gives, and its length.

The fenced blocks of a page are taken in order, in a copy of docs/example:

    sh              commands that must succeed
    console         commands after "$ ", each with all that it prints
    python          a script, which continues the page's earlier ones; or TVMScript, which tirflat must read
    any, file=NAME  an excerpt of that file, which an earlier command may have written

In output and excerpts, "..." stands for any lines, or for any part of one line. `needs=NAME` skips a block where that
program or Python module is missing, and `build` marks the commands that build the program under test.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import BUILD, ROOT, SANITIZED, TIRFLAT, InFolder

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MOST_WORDS = 16_000
FENCE = re.compile(r"^```(\w*)(.*)\n((?:.*\n)*?)```$", re.MULTILINE)

# scripts/test installs apache-tvm-ffi in the second.
MODULES = [str(ROOT / "tools/python"), str(BUILD / "python-packages")]
sys.path[:0] = MODULES
PROGRAMS = [
    TIRFLAT.parent,
    Path(sys.executable).parent,
    BUILD / "python-packages/bin",
    *Path("/usr/lib").glob("llvm-*/bin"),
]
ENVIRONMENT = os.environ | {
    "PATH": os.pathsep.join([*map(str, PROGRAMS), os.environ["PATH"]]),
    "PYTHONPATH": os.pathsep.join(MODULES),
    "TIRFLAT": str(TIRFLAT),
    "TIRFLAT_CACHE": "cache",
}


def pattern(shown: str) -> str:
    return "".join(
        r"(?:.*\n)*?" if line.strip() == "..." else re.escape(line).replace(r"\.\.\.", ".*") + "\n"
        for line in shown.splitlines()
    )


def is_available(name: str) -> bool:
    """Other people's programs are slow, and gain nothing from a second run under the sanitizers."""
    return not SANITIZED and bool(shutil.which(name, path=ENVIRONMENT["PATH"]) or importlib.util.find_spec(name))


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def anchors(page: Path) -> Iterator[str]:
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        yield re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


class ExampleTest(InFolder):
    def check_console(self, text: str) -> None:
        self.assertTrue(text.startswith("$ "))
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            done = subprocess.run(command, shell=True, cwd=self.folder, env=ENVIRONMENT, text=True, **streams)
            self.assertTrue(re.fullmatch(pattern(shown), done.stdout), f"{command} printed:\n{done.stdout}")
            self.assertEqual(done.returncode, int(": error: " in shown), command)

    def check_page(self, page: Path) -> None:
        script = ""
        for language, words, text in FENCE.findall(page.read_text()):
            marks = dict(word.partition("=")[::2] for word in words.split())
            if "build" in marks or ("needs" in marks and not is_available(marks["needs"])):
                continue
            if "file" in marks:
                whole = (self.folder / marks["file"]).read_text()
                self.assertTrue(re.search(pattern(text), whole), f"{marks['file']} does not hold:\n{text}")
            elif language == "console":
                self.check_console(text)
            elif language == "sh":
                self.call("bash", "-e", "-o", "pipefail", "-c", text, env=ENVIRONMENT, stdin=subprocess.DEVNULL)
            elif language == "python" and "@T.prim_func" in text:
                self.call(TIRFLAT, input=text)
            elif language == "python":
                script += text
                self.call(sys.executable, "-B", "-c", script, env=ENVIRONMENT)
            else:
                self.fail(f"nothing checks this block:\n{text}")

    def test_every_example(self) -> None:
        parent = self.folder
        for page in PAGES:
            with self.subTest(page.name):
                self.folder = Path(shutil.copytree(ROOT / "docs/example", parent / page.stem))
                self.check_page(page)

    def test_a_wrong_example_is_found(self) -> None:
        self.write("a.txt", "one\ntwo\nthree\n")
        self.check_page(self.write("right.md", "```console\n$ cat a.txt\n...\nth...\n```\n"))
        for wrong in ("console\n$ cat a.txt\none", "sh\nfalse", "text file=a.txt\none\nthree", "text\none"):
            with self.subTest(wrong), self.assertRaises(AssertionError):
                self.check_page(self.write("wrong.md", f"```{wrong}\n```\n"))


class TextTest(InFolder):
    def test_the_manual_is_short(self) -> None:
        self.assertLessEqual(sum(len(page.read_text().split()) for page in PAGES), MOST_WORDS)

    def test_links_and_scripts_exist(self) -> None:
        for page in [*PAGES, ROOT / "CHANGELOG.md"]:
            for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
                with self.subTest(page=page.name, path=path, anchor=anchor):
                    target = page.parent / (path or page.name)
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, list(anchors(target)))
            for script in re.findall(r"\bscripts/[\w-]+", page.read_text()):
                self.assertTrue((ROOT / script).exists(), script)

    def test_the_readme_links_every_page(self) -> None:
        self.assertEqual([page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])], [])

    def test_every_flag_is_described_and_exists(self) -> None:
        text = "".join(page.read_text() for page in PAGES)
        flags = self.flags()
        self.assertEqual([names for names in flags if names[-1] not in re.findall(r"--[\w-]+", text)], [])
        for command in re.findall(r"`(tirflat [^`]*)`", text):
            self.assertLessEqual(set(re.findall(r"(?<= )--?\w[\w-]*", command)), set(sum(flags, [])), command)

    def test_every_pass_is_described_and_has_an_example(self) -> None:
        listing = self.call(TIRFLAT, "--list-passes").stdout
        reference = (ROOT / "docs/passes.md").read_text()
        examples = " ".join(path.read_text().splitlines()[0] for path in (ROOT / "testdata/passes").glob("*.tir"))
        passes = re.findall(r"^(\S+)\n((?: .*\n)*)", listing, re.MULTILINE)
        self.assertIn("flatten", dict(passes))
        for name, description in passes:
            with self.subTest(name):
                self.assertTrue(f"`{name}`" in reference, "passes.md lacks it")
                if "and takes their options" not in description:
                    self.assertIn(name, re.findall(r"[\w-]+", examples), "testdata/passes lacks it")
        words = set(re.findall(r"[\w-]+", "".join(page.read_text() for page in PAGES)))
        self.assertEqual(set(re.findall(r"^    ([\w-]+)=", listing, re.MULTILINE)) - words, set())
