// Starts `mindport lsp`, which does all the work.
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

async function deactivate() {
  if (client?.isRunning()) await client.stop();
}

async function start(settingsFiles) {
  await deactivate();
  const settings = vscode.workspace.getConfiguration("mindport");
  const server = { command: settings.get("path"), args: ["lsp", ...settings.get("args")] };
  client = new LanguageClient("mindport", "mindport", server, {
    documentSelector: ["file", "untitled"].map((scheme) => ({ scheme, language: "python" })),
    synchronize: { fileEvents: settingsFiles },
  });
  try {
    await client.start();
  } catch {
    vscode.window.showErrorMessage(`Could not run "${server.command} lsp". Install mindport, or set mindport.path.`);
  }
}

function activate(context) {
  const settingsFiles = vscode.workspace.createFileSystemWatcher("**/pyproject.toml");
  const restart = () => start(settingsFiles);
  context.subscriptions.push(
    settingsFiles,
    vscode.commands.registerCommand("mindport.restart", restart),
    vscode.workspace.onDidChangeConfiguration((event) => event.affectsConfiguration("mindport") && restart()),
  );
  return restart();
}

module.exports = { activate, deactivate };
