"""The least of a language client, so that the time measured is the server's."""

import json
import statistics
import subprocess
import time
from typing import Any

DOCUMENT = {"uri": "file:///home/user/kernels/module.tir"}


class Client:
    def __init__(self, tirflat: str) -> None:
        self.server = subprocess.Popen([tirflat, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.seconds = 0.0
        trees = {"documentSymbol": {"hierarchicalDocumentSymbolSupport": True}}
        self.exchange({"id": 0, "method": "initialize", "params": {"capabilities": {"textDocument": trees}}})

    def exchange(self, message: dict[str, Any]) -> Any:
        """Gives the server's next message. `seconds` is the time until all of that had come."""
        assert self.server.stdin and self.server.stdout
        content = json.dumps({"jsonrpc": "2.0", **message}).encode()
        start = time.perf_counter()
        self.server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(content), content))
        self.server.stdin.flush()
        length = int(self.server.stdout.readline().split()[1])
        answer = self.server.stdout.read(2 + length)
        self.seconds = time.perf_counter() - start
        return json.loads(answer)

    def notify(self, method: str, **params: Any) -> Any:
        """Gives the diagnostics that follow."""
        return self.exchange({"method": f"textDocument/{method}", "params": params})["params"]["diagnostics"]

    def ask(self, method: str, line: int = 0, character: int = 0) -> Any:
        position = {"line": line, "character": character}
        params = {"textDocument": DOCUMENT, "position": position, "context": {"includeDeclaration": True}}
        return self.exchange({"id": 1, "method": f"textDocument/{method}", "params": params})["result"]

    def set_text(self, text: str) -> Any:
        return self.notify("didOpen", textDocument={**DOCUMENT, "text": text})

    def replace_line(self, number: int, text: str) -> Any:
        whole = {"start": {"line": number, "character": 0}, "end": {"line": number + 1, "character": 0}}
        return self.notify("didChange", textDocument=DOCUMENT, contentChanges=[{"range": whole, "text": text + "\n"}])

    def close(self) -> None:
        self.server.communicate()


def time_answers(tirflat: str, text: str) -> dict[str, float]:
    """The median seconds of each answer, while the last line and the last signature are broken and mended."""
    lines = text.splitlines()
    last = len(lines) - 1
    signature = max(number for number, line in enumerate(lines) if line.lstrip().startswith("def "))
    index = lines[last].index("[") + 1
    client = Client(tirflat)
    assert not client.set_text(text)
    times: dict[str, list[float]] = {}
    for _ in range(11):
        for name, number, broken in (
            ("a change", last, lines[last][:index]),
            ("one that breaks a parameter", signature, lines[signature].replace("float32", "float3", 1)),
        ):
            assert client.replace_line(number, broken)
            times.setdefault(name, []).append(client.seconds)
            assert not client.replace_line(number, lines[number])
        for name in ("hover", "definition", "references", "outline"):
            assert client.ask("documentSymbol" if name == "outline" else name, last, index)
            times.setdefault(name, []).append(client.seconds)
    client.close()
    return {name: statistics.median(seconds) for name, seconds in times.items()}
