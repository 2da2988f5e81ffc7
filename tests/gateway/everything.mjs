// Uses each feature of server-everything with an official TypeScript client, and prints what it saw.
// Usage: node everything.mjs 1|2 COMMAND ARGUMENT...
const [major, command, ...args] = process.argv.slice(2);
const modules = {
  1: ["@modelcontextprotocol/sdk/client/index.js", "@modelcontextprotocol/sdk/client/stdio.js"],
  2: ["@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"],
};
const [{ Client }, { StdioClientTransport }] = await Promise.all(modules[major].map((name) => import(name)));
const types = major === "1" ? await import("@modelcontextprotocol/sdk/types.js") : {};
const capabilities = { sampling: {}, elicitation: { form: {}, url: {} }, roots: { listChanged: true } };
const negotiation = major === "2" ? { versionNegotiation: { mode: "auto" } } : {};
const client = new Client({ name: "test", version: "1" }, { capabilities, ...negotiation });

const asked = [];
const answer = (method, schema, result) =>
  client.setRequestHandler(types[schema] ?? method, ({ params }) => {
    if (method !== "roots/list") asked.push(params.message ?? params.messages);
    return result;
  });
answer("roots/list", "ListRootsRequestSchema", { roots: [{ uri: "file:///project", name: "project" }] });
answer("elicitation/create", "ElicitRequestSchema", { action: "accept", content: { name: "Ada", check: true } });
answer("sampling/createMessage", "CreateMessageRequestSchema", {
  role: "assistant",
  model: "m",
  content: { type: "text", text: "Hello." },
});
const heard = (method, schema, isWanted = () => true) =>
  new Promise((resolve) =>
    client.setNotificationHandler(types[schema] ?? method, ({ params }) => isWanted(params) && resolve(params)),
  );
const update = heard("notifications/resources/updated", "ResourceUpdatedNotificationSchema");
const log = heard("notifications/message", "LoggingMessageNotificationSchema", ({ data }) => /level/.test(data));
await client.connect(new StdioClientTransport({ command, args, env: process.env }));

const DOCUMENT = "demo://resource/static/document/features.md";
const isModern = client.getNegotiatedProtocolVersion?.() === "2026-07-28";
const call = (name, values = {}, rest = {}) => client.callTool({ name, arguments: values, ...rest });

async function subscribed() {
  await (isModern ? client.listen({ resourceSubscriptions: [DOCUMENT] }) : client.subscribeResource({ uri: DOCUMENT }));
  await call("toggle-subscriber-updates");
  const { uri } = await update;
  await call("toggle-subscriber-updates");
  return uri;
}

async function logged() {
  if (!isModern) await client.setLoggingLevel("warning");
  await call("toggle-simulated-logging", {}, isModern ? { _meta: { "io.modelcontextprotocol/logLevel": "warning" } } : {});
  const { level, data } = await log;
  await call("toggle-simulated-logging");
  return { level, data };
}

// The server takes this call only as a task, which the gateway runs for its client.
async function researched() {
  const params = { name: "simulate-research-query", arguments: { topic: "python", ambiguous: true } };
  if (!client.getServerCapabilities().tasks) return client.callTool(params);
  const anything = types.ResultSchema ?? { "~standard": { version: 1, vendor: "test", validate: (value) => ({ value }) } };
  const { task } = await client.request({ method: "tools/call", params: { ...params, task: {} } }, anything);
  return client.request({ method: "tasks/result", params: { taskId: task.taskId } }, anything);
}

const seen = {
  instructions: client.getInstructions(),
  tools: (await client.listTools()).tools.map((tool) => tool.name),
  prompts: (await client.listPrompts()).prompts,
  resources: (await client.listResources()).resources,
  templates: (await client.listResourceTemplates()).resourceTemplates,
  prompt: (await client.getPrompt({ name: "args-prompt", arguments: { city: "Oslo" } })).messages,
  read: (await client.readResource({ uri: DOCUMENT })).contents,
  completion: (
    await client.complete({
      ref: { type: "ref/prompt", name: "completable-prompt" },
      argument: { name: "department", value: "S" },
    })
  ).completion,
  structured: (await call("get-structured-content", { location: "Chicago" })).structuredContent,
  links: (await call("get-resource-links", { count: 2 })).content,
  roots: (await call("get-roots-list")).content,
  sampled: (await call("trigger-sampling-request", { prompt: "Hi" })).content,
  elicited: (await call("trigger-elicitation-request")).content,
  updated: await subscribed(),
  logged: await logged(),
  report: (await researched()).content,
  asked,
};
await client.close();
console.log(JSON.stringify(seen));
