// Connects VS Code to `tirflat lsp`. It uses no package, so that this folder can be installed as it is.

const { spawn } = require("child_process");
const vscode = require("vscode");

const LANGUAGE = "tir";

const toRange = ({ start, end }) => new vscode.Range(start.line, start.character, end.line, end.character);
const toLocation = ({ uri, range }) => new vscode.Location(vscode.Uri.parse(uri), toRange(range));

// The protocol numbers severities and kinds from 1, and VS Code from 0.
function toDiagnostic({ range, message, severity, source, relatedInformation }) {
  return Object.assign(new vscode.Diagnostic(toRange(range), message, severity - 1), {
    source,
    relatedInformation: relatedInformation.map(
      (note) => new vscode.DiagnosticRelatedInformation(toLocation(note.location), note.message),
    ),
  });
}

function toSymbol({ name, detail, kind, range, selectionRange, children }) {
  const symbol = new vscode.DocumentSymbol(name, detail, kind - 1, toRange(range), toRange(selectionRange));
  return Object.assign(symbol, { children: children.map(toSymbol) });
}

class Server {
  #process;
  #waiting = new Map();
  #nextId = 0;
  #bytes = Buffer.alloc(0);
  #isRunning = true;

  constructor([program, ...args], onDiagnostics) {
    this.#process = spawn(program, args, { stdio: ["pipe", "pipe", "ignore"] });
    this.#process.on("error", (error) => this.#end(`${error.message}. Check the setting tirflat.command.`));
    this.#process.on("exit", (status, signal) => this.#end(`it ended with ${signal ?? status}.`));
    this.#process.stdin.on("error", () => {}); // its exit is reported
    this.#process.stdout.on("data", (chunk) => {
      this.#bytes = Buffer.concat([this.#bytes, chunk]);
      for (let message; (message = this.#take()); ) {
        if (message.method === "textDocument/publishDiagnostics") onDiagnostics(message.params);
        if (message.error) console.error(message.error.message);
        this.#waiting.get(message.id)?.(message.result);
        this.#waiting.delete(message.id);
      }
    });
  }

  notify(method, params, id) {
    const content = JSON.stringify({ jsonrpc: "2.0", id, method, params });
    if (this.#isRunning) this.#process.stdin.write(`Content-Length: ${Buffer.byteLength(content)}\r\n\r\n${content}`);
  }

  async request(method, params) {
    if (!this.#isRunning) return null;
    this.notify(method, params, ++this.#nextId);
    return new Promise((resolve) => this.#waiting.set(this.#nextId, resolve));
  }

  dispose() {
    this.#isRunning = false;
    this.#process.stdin.end();
  }

  #take() {
    const header = /^Content-Length: (\d+)\r\n\r\n/.exec(this.#bytes.toString("latin1", 0, 40));
    const end = header ? header[0].length + Number(header[1]) : Infinity;
    if (this.#bytes.length < end) return null;
    const content = this.#bytes.toString("utf8", header[0].length, end);
    this.#bytes = this.#bytes.subarray(end);
    return JSON.parse(content);
  }

  #end(reason) {
    if (this.#isRunning) vscode.window.showErrorMessage(`The tirflat language server is not running: ${reason}`);
    this.#isRunning = false;
    this.#waiting.forEach((resolve) => resolve(null));
  }
}

exports.activate = async ({ subscriptions }) => {
  const { languages, workspace } = vscode;
  const messages = languages.createDiagnosticCollection("tirflat");
  const server = new Server(workspace.getConfiguration("tirflat").get("command"), ({ uri, diagnostics }) =>
    messages.set(vscode.Uri.parse(uri), diagnostics.map(toDiagnostic)),
  );
  const hover = { contentFormat: ["markdown"] };
  const documentSymbol = { hierarchicalDocumentSymbolSupport: true };
  await server.request("initialize", { capabilities: { textDocument: { hover, documentSymbol } } });
  server.notify("initialized", {});

  const tell = (method, document, text, contentChanges) => {
    const textDocument = { uri: document.uri.toString(), version: document.version, text };
    if (document.languageId === LANGUAGE) server.notify(`textDocument/${method}`, { textDocument, contentChanges });
  };
  const open = (document) => tell("didOpen", document, document.getText());
  const change = ({ document }) => tell("didChange", document, undefined, [{ text: document.getText() }]);
  const ask = (method, convert) => async (document, position, context) => {
    const params = { textDocument: { uri: document.uri.toString() } };
    if (position instanceof vscode.Position) params.position = { line: position.line, character: position.character };
    if (context?.includeDeclaration) params.context = { includeDeclaration: true };
    const result = await server.request(`textDocument/${method}`, params);
    return Array.isArray(result) ? result.map(convert) : result && convert(result);
  };
  const toHover = ({ contents, range }) => new vscode.Hover(new vscode.MarkdownString(contents.value), toRange(range));

  workspace.textDocuments.forEach(open);
  subscriptions.push(
    messages,
    server,
    workspace.onDidOpenTextDocument(open),
    workspace.onDidChangeTextDocument(change),
    workspace.onDidCloseTextDocument((document) => tell("didClose", document)),
    languages.registerHoverProvider(LANGUAGE, { provideHover: ask("hover", toHover) }),
    languages.registerDefinitionProvider(LANGUAGE, { provideDefinition: ask("definition", toLocation) }),
    languages.registerReferenceProvider(LANGUAGE, { provideReferences: ask("references", toLocation) }),
    languages.registerDocumentSymbolProvider(LANGUAGE, { provideDocumentSymbols: ask("documentSymbol", toSymbol) }),
  );
};
