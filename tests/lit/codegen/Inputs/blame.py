"""Prints each line of a generated file with the place that its #line directives give it.

Fails if a line is given to another line of the generated file, or if its place depends on what the preprocessor skips.
"""

import ast
import sys
from pathlib import Path

own = sys.argv[1]
file: str | None = own
number = 1
has_moved = False
for actual, line in enumerate(Path(own).read_text().splitlines(), 1):
    if line.startswith("#line "):
        _, digits, *name = line.split(" ", 2)
        file, number, has_moved = ast.literal_eval(name[0]) if name else file, int(digits), True
        continue
    if line.startswith(("#el", "#endif")) and has_moved:
        file = None
    if line.strip() and not line.strip().startswith(("#", "//")):
        assert file and (file != own or number == actual), f"line {actual} is given to {file}:{number}"
        print(f"{file}:{number}: {line.strip()}")
    number += 1
