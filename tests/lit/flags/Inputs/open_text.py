"""Prints what an editor says to open one text."""

import json

TEXT = """@T.prim_func
def count(A: T.Buffer((1,), "int32")):
    x = 0
    for i in range(4):
        x = x + 1
    A[0] = x
"""

for message in (
    {"id": 1, "method": "initialize"},
    {"method": "textDocument/didOpen", "params": {"textDocument": {"uri": "file:///count.tir", "text": TEXT}}},
    {"id": 2, "method": "shutdown"},
):
    content = json.dumps({"jsonrpc": "2.0", **message})
    print(f"Content-Length: {len(content)}\r\n\r\n{content}", end="")
