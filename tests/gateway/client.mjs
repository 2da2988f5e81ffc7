// Drives the gateway with an official TypeScript client. Usage: node client.mjs 1|2 COMMAND ARGUMENT...
const [major, command, ...args] = process.argv.slice(2);
const modules = {
  1: ["@modelcontextprotocol/sdk/client/index.js", "@modelcontextprotocol/sdk/client/stdio.js"],
  2: ["@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"],
};
const [{ Client }, { StdioClientTransport }] = await Promise.all(modules[major].map((name) => import(name)));
const client = new Client({ name: "test", version: "1" }, major === "2" ? { versionNegotiation: { mode: "auto" } } : {});
await client.connect(new StdioClientTransport({ command, args, env: process.env }));

const call = (name, values, options) =>
  client.callTool({ name, arguments: values }, ...(major === "1" ? [undefined, options] : [options]));
const progress = [];
const found = await call("find_tools", { queries: ["read the knowledge graph"] });
const onprogress = (report) => progress.push(report.progress);
await call("call_tool", { name: "scripted/work", arguments: { steps: 3, pause: 0.05 } }, { onprogress });
const report = {
  protocol: client.getNegotiatedProtocolVersion?.(),
  tools: (await client.listTools()).tools.map((tool) => tool.name),
  found: JSON.parse(found.content[0].text),
  pinned: await call("read_graph", {}),
  refused: await call("call_read_tool", { name: "memory/delete_entities", arguments: { entityNames: [] } }),
  progress,
};
await client.close();
console.log(JSON.stringify(report));
