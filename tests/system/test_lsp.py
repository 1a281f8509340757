"""`tirflat lsp`, driven by the client of pygls, by Neovim, and by bytes that no client would send."""

import asyncio
import importlib.util
import json
import re
import shutil
import subprocess
import sys
import unittest
from typing import Any

from harness import BUILD, ROOT, TIRFLAT, InFolder

# scripts/test installs pygls there.
sys.path.insert(0, str(BUILD / "python-packages"))
HAS_PYGLS = importlib.util.find_spec("pygls") is not None
if HAS_PYGLS:
    from lsprotocol import types
    from pygls.exceptions import JsonRpcMethodNotFound
    from pygls.lsp.client import LanguageClient

URI = "file:///kernels/scale.tir"
# The emoji is two units of UTF-16, and four bytes.
LINES = [
    "@T.prim_func",
    'def scale(größe: T.int32, A: T.Buffer((16,), "float32")):',
    "    for i in range(8):",
    '        with T.block("😀"): A[i * 2] = A[i] * 2',
    "    A[größe] = 0",
]
PATIENCE = 60


def span(line: int, start: int, end: int) -> Any:
    return types.Range(types.Position(line, start), types.Position(line, end))


@unittest.skipUnless(HAS_PYGLS, "pygls is not installed")
class ClientTest(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self) -> None:
        self.client = LanguageClient("test", "1")
        self.published: asyncio.Queue[Any] = asyncio.Queue()
        self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: self.published.put_nowait(params))
        await self.client.start_io(str(TIRFLAT), "lsp", "--stdio")
        abilities = types.TextDocumentClientCapabilities(
            hover=types.HoverClientCapabilities(content_format=[types.MarkupKind.Markdown]),
            document_symbol=types.DocumentSymbolClientCapabilities(hierarchical_document_symbol_support=True),
        )
        await self.client.initialize_async(types.InitializeParams(types.ClientCapabilities(text_document=abilities)))
        self.client.initialized(types.InitializedParams())
        self.document = types.TextDocumentIdentifier(URI)
        self.version = 0
        item = types.TextDocumentItem(URI, "tir", self.version, "\r\n".join(LINES) + "\r\n")
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        self.assertEqual(await self.diagnostics(), [])

    async def asyncTearDown(self) -> None:
        await self.client.shutdown_async(None)
        self.client.exit(None)
        await self.client.stop()

    async def diagnostics(self) -> list[Any]:
        params = await asyncio.wait_for(self.published.get(), PATIENCE)
        self.assertEqual((params.uri, params.version), (URI, self.version))
        return list(params.diagnostics)

    async def change(self, *changes: tuple[Any, str]) -> list[Any]:
        self.version += 1
        events = [
            types.TextDocumentContentChangePartial(place, text)
            if place
            else types.TextDocumentContentChangeWholeDocument(text)
            for place, text in changes
        ]
        document = types.VersionedTextDocumentIdentifier(version=self.version, uri=URI)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, events))
        return await self.diagnostics()

    async def check_answers(self) -> None:
        place = types.Position(3, 30)
        hover = await self.client.text_document_hover_async(types.HoverParams(self.document, place))
        self.assertEqual(hover.range, span(3, 30, 31))
        self.assertRegex(hover.contents.value, r"^```python\ni: T.int32\n```\n\nHere it is from 0 to 7.")
        self.assertIn("`i * 2` is a multiple of 2 from 0 to 14, and is within", hover.contents.value)
        definition = await self.client.text_document_definition_async(types.DefinitionParams(self.document, place))
        self.assertEqual(definition, types.Location(URI, span(2, 8, 9)))
        context = types.ReferenceContext(include_declaration=False)
        uses = await self.client.text_document_references_async(types.ReferenceParams(context, self.document, place))
        self.assertEqual([use.range for use in uses], [span(3, 30, 31), span(3, 41, 42)])
        (function,) = await self.client.text_document_document_symbol_async(types.DocumentSymbolParams(self.document))
        self.assertEqual((function.name, function.selection_range), ("scale", span(1, 4, 9)))
        self.assertEqual([child.name for child in function.children], ["A", "😀"])

    async def test_it_answers_on_whole_and_on_half_typed_text(self) -> None:
        await self.check_answers()
        (error,) = await self.change((span(4, 11, 99), ""))
        self.assertEqual((error.range, error.message), (span(4, 5, 6), "this bracket is never closed"))
        await self.check_answers()
        (error,) = await self.change((span(4, 11, 11), "] = 1"), (span(2, 21, 22), ""))
        self.assertEqual(error.range.start.line, 2)
        await self.check_answers()
        self.assertEqual(await self.change((None, "\r".join(LINES))), [])
        await self.check_answers()

    async def test_an_edit_after_wide_characters_lands_in_its_place(self) -> None:
        (error,) = await self.change((span(3, 41, 42), "j"))
        self.assertEqual(error.range, span(3, 41, 42))
        self.assertRegex(error.message, "^'j' is not defined")

    async def test_notes_are_related_information_and_closing_clears_them(self) -> None:
        (error,) = await self.change((span(4, 6, 11), "i"))
        (note,) = error.related_information
        self.assertEqual(error.severity, types.DiagnosticSeverity.Error)
        self.assertEqual((note.message, note.location), ("it was defined here", types.Location(URI, span(2, 8, 9))))
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.document))
        self.assertEqual(await self.diagnostics(), [])

    async def test_each_function_gets_its_messages(self) -> None:
        text = "".join(f"@T.prim_func\ndef {name}(x: T.int32):\n    y = x +\n" for name in "fg")
        self.assertEqual([error.range.start.line for error in await self.change((None, text))], [2, 5])

    async def test_an_unknown_method_is_refused(self) -> None:
        with self.assertRaises(JsonRpcMethodNotFound):
            await self.client.workspace_symbol_async(types.WorkspaceSymbolParams("A"))


def frame(content: bytes) -> bytes:
    return b"Content-Length: %d\r\n\r\n%s" % (len(content), content)


def message(method: str, number: int | None = None, **params: Any) -> bytes:
    members = {"jsonrpc": "2.0", "method": method, "params": params} | ({} if number is None else {"id": number})
    return frame(json.dumps(members).encode())


INITIALIZE = message("initialize", 1, capabilities={})
OPEN = message("textDocument/didOpen", textDocument={"uri": URI, "text": "\n".join(LINES)})
END = message("shutdown", 9) + message("exit")


class ProtocolTest(unittest.TestCase):
    def responses(self, *stream: bytes, status: int = 0) -> list[Any]:
        done = subprocess.run([TIRFLAT, "lsp"], input=b"".join(stream), capture_output=True, check=False)
        self.assertEqual((done.returncode, done.stderr), (status, b""))
        sent = [json.loads(content) for content in re.split(rb"Content-Length: \d+\r\n\r\n", done.stdout)[1:]]
        return [one for one in sent if "id" in one]

    def errors(self, *stream: bytes, status: int = 0) -> list[tuple[int | None, int]]:
        return [(one["id"], one["error"]["code"]) for one in self.responses(*stream, status=status) if "error" in one]

    def test_the_life_of_the_server(self) -> None:
        outline = message("textDocument/documentSymbol", 2, textDocument={"uri": URI})
        self.assertEqual(self.errors(OPEN, outline, INITIALIZE, outline, END), [(2, -32002), (2, -32602)])
        self.assertEqual(self.errors(INITIALIZE, INITIALIZE, message("exit"), END, status=1), [(1, -32600)])
        self.assertEqual(self.errors(INITIALIZE, message("shutdown", 9), outline), [(2, -32600)])
        self.assertEqual(self.errors(INITIALIZE, END[:30], status=1), [])

    def test_a_client_without_trees_gets_a_list(self) -> None:
        outline = message("textDocument/documentSymbol", 2, textDocument={"uri": URI})
        symbols = self.responses(INITIALIZE, OPEN, outline, END)[1]["result"]
        self.assertEqual([one["location"]["range"]["start"]["line"] for one in symbols], [0, 1, 3])

    def test_it_goes_on_after_a_malformed_message(self) -> None:
        def hover(position: Any) -> bytes:
            return message("textDocument/hover", 2, textDocument={"uri": URI}, position=position)

        for bad, expected in (
            (frame(b"{oops"), [(None, -32700)]),
            (frame(b'"\xff"'), [(None, -32700)]),
            (frame(b"[" * 100_000 + b"]" * 100_000), [(None, -32600)]),
            (frame(b'{"id": 2, "method": 7}'), [(2, -32600)]),
            (frame(b'{"id": {}, "method": "shutdown"}'), [(None, -32600)]),
            (frame(b'{"id": 2, "result": null}'), []),
            (b"Content-Type: text\r\n\r\n{}", [(None, -32700)]),
            (b"Content-Length: -5\r\n\r\n", [(None, -32700)]),
            (b"Content-Length: 99999999999999\r\n\r\n", [(None, -32700)]),
            (message("$/unknown", 2) + message("$/cancelRequest", id=2), [(2, -32601)]),
            (message("textDocument/didChange", textDocument={"uri": URI}, contentChanges=[3]), []),
            (hover(None) + hover({"line": -1, "character": "x"}), [(2, -32602)] * 2),
            (hover({"line": 2**63, "character": 2**40}), []),
        ):
            with self.subTest(bad[:60]):
                self.assertEqual(self.errors(INITIALIZE, OPEN, bad, END), expected)


NEOVIM_SCRIPT = """
vim.cmd.edit("scale.tir")
assert(vim.wait(60000, function() return #vim.diagnostic.get(0) > 0 end))
io.write(vim.diagnostic.get(0)[1].message, "\\n")
vim.api.nvim_win_set_cursor(0, { 4, 32 })
local place = vim.lsp.util.make_position_params(0, "utf-16")
local _, answer = next(vim.lsp.buf_request_sync(0, "textDocument/hover", place, 60000))
io.write(answer.result.contents.value, "\\n")
vim.api.nvim_buf_set_text(0, 4, -1, 4, -1, { "0] = 0" })
assert(vim.wait(60000, function() return #vim.diagnostic.get(0) == 0 end))
"""


class NeovimTest(InFolder):
    def test_the_set_up_of_the_manual(self) -> None:
        nvim = shutil.which("nvim")
        if not nvim or re.match(r"NVIM v0\.(\d|10)\.", self.call(nvim, "--version").stdout):
            self.skipTest("Neovim 0.11 is not installed")
        self.write("scale.tir", "\n".join([*LINES[:-1], "    A["]))
        script = self.write("try.lua", NEOVIM_SCRIPT)
        env = {"HOME": str(self.folder), "PATH": str(TIRFLAT.parent)}
        shown = self.call(nvim, "--headless", "-u", ROOT / "docs/example/tirflat.lua", "-l", script, env=env).stdout
        self.assertRegex(shown, r"^this bracket is never closed\n```python\ni: T.int32\n")
