"""A lit suite for tirflat. Copy this file beside your own tests, and run `lit -v FOLDER` with tirflat on the PATH."""

import glob
import os
import shutil
import sys
import tempfile

import lit.formats

config.name = "tirflat"
config.suffixes = [".tir", ".test"]
config.excludes = ["Inputs"]
config.test_format = lit.formats.ShTest()
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = lit_config.params.get("scratch") or tempfile.mkdtemp(prefix="tirflat-lit-")

# Debian keeps FileCheck and `not` in a folder for each LLVM version.
path = os.pathsep.join([os.environ["PATH"], *sorted(glob.glob("/usr/lib/llvm-*/bin"), reverse=True)])
config.environment["PATH"] = path
for tool in ("tirflat", "FileCheck"):
    if not shutil.which(tool, path=path):
        lit_config.fatal(f"{tool} is not on the PATH")

# `# REQUIRES: nvcc` skips a test on a machine without it.
for tool in ("cc", "nvcc"):
    if shutil.which(tool, path=path):
        config.available_features.add(tool)

config.substitutions.append(("%python", lit_config.params.get("python", sys.executable)))
