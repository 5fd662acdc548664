// Adds to pi what its RPC mode lacks: asking before a tool runs, and changing the history.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";

// permissions.py, turns.py and engine.py rely on the same words.
const PERMISSION = "omni-permission";
const ENDED = "omni-tool-ended";
const ALLOW = "allow";
const RELOAD = "omni-reload";
const UNMASK_SERVER = "omni-slim";
const UNMASK_TOOL = "omni_unmask";
const LIMIT = "omni-limit";

const READING_TOOLS = ["read", "grep", "find", "ls"];
const OTHER_CONTEXT = ["compaction", "branch_summary", "custom_message", "context_edit"];

export default function (pi) {
  pi.on("tool_call", (call, ctx) => (ctx.mode === "rpc" ? askOmni : askPerson)(call, ctx));
  pi.on("tool_execution_end", waitForSnapshot);
  pi.on("context_with_system", withPromptFirst);
  pi.on("after_provider_response", tellOfLimit);
  pi.registerCommand(RELOAD, { description: "For omni's own use", handler: reload });

  const file = process.env.OMNI_PI_SERVERS;
  for (const [name, server] of Object.entries(file ? JSON.parse(readFileSync(file, "utf8")) : {})) {
    if (name === UNMASK_SERVER) pi.registerTool(unmaskTool(server));
    else pi.registerMcpServer(name, server);
  }
}

// A read-only pi has no MCP, so omni's own server is run once for each request.
function unmaskTool({ command, args }) {
  function ask(method, params) {
    const input = JSON.stringify({ id: 1, method, params });
    return JSON.parse(execFileSync(command, args, { input, maxBuffer: Infinity })).result;
  }
  const [{ name, description, inputSchema }] = ask("tools/list").tools;
  async function execute(_, given) {
    const { content, isError } = ask("tools/call", { name, arguments: given });
    if (isError) throw new Error(content[0].text);
    return { content: content.filter(({ type }) => type !== "resource"), details: {} };
  }
  return { name: UNMASK_TOOL, label: name, description, parameters: inputSchema, execute };
}

// Any answer but ALLOW blocks the call, and is the reason that the model is given.
async function askOmni({ toolCallId, toolName, input }, ctx) {
  const call = JSON.stringify({ id: toolCallId, name: toolName, input });
  const answer = await ctx.ui.input(PERMISSION, call, { signal: ctx.signal });
  if (answer !== ALLOW) return { block: true, reason: answer ?? "The user interrupted this." };
}

// This follows what the user's extensions do with a result, such as running a formatter.
async function waitForSnapshot({ toolCallId, toolName }, ctx) {
  if (ctx.mode !== "rpc" || READING_TOOLS.includes(toolName)) return;
  await ctx.ui.input(ENDED, toolCallId, { signal: ctx.signal });
}

// An error's words seldom say when a usage limit ends, and pi passes on nothing else.
function tellOfLimit({ status, headers }, ctx) {
  if (ctx.mode !== "rpc" || status !== 429) return;
  const afterWait = Date.now() / 1000 + Number(headers["retry-after"]);
  const end = Number(headers["anthropic-ratelimit-unified-reset"]) || afterWait;
  ctx.ui.setStatus(LIMIT, Number.isFinite(end) ? String(end) : "");
}

// This serves `omni open`, where pi's own interface would run every call unasked.
async function askPerson({ toolName, input }, ctx) {
  if (READING_TOOLS.includes(toolName)) return;
  const detail = JSON.stringify(input, null, 2);
  if (await ctx.ui.confirm(`Allow ${toolName}?`, detail, { signal: ctx.signal })) return;
  return { block: true, reason: "Permission was denied." };
}

// pi puts its prompt after a history that has none, where a provider's cache would miss it.
function withPromptFirst({ messages }) {
  const place = messages.findIndex((message) => message.role === "system");
  if (place > 0) return { messages: [messages[place], ...messages.toSpliced(place, 1)] };
}

// Starts a branch at the first difference. Switching sessions would restart the MCP servers.
async function reload(json, ctx) {
  const wanted = JSON.parse(json);
  const tree = ctx.sessionManager;
  let leaf = null;
  let kept = 0;
  for (const { id, type, message } of tree.getBranch()) {
    if (OTHER_CONTEXT.includes(type)) break;
    if (type === "message" && message.role !== "system") {
      if (!isSame(message, wanted[kept])) break;
      kept += 1;
    }
    leaf = id;
  }
  if (leaf === null) tree.resetLeaf();
  else tree.branch(leaf);
  for (const message of wanted.slice(kept)) tree.appendMessage(message);
  // pi reads the tree anew only when it moves, so it is given a step to take back.
  const end = tree.appendCustomEntry(RELOAD);
  tree.appendCustomEntry(RELOAD);
  const { cancelled } = await ctx.navigateTree(end);
  if (!cancelled) ctx.ui.setStatus(RELOAD, "done");
}

function isSame(held, wanted) {
  if (!wanted || ["error", "aborted"].includes(held.stopReason)) return false;
  const keys = ["role", "content", "toolCallId", "isError"];
  return keys.every((key) => isDeepStrictEqual(held[key], wanted[key]));
}
