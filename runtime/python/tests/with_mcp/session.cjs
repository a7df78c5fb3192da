// A session of the TypeScript client. Its arguments are the workspace, and the server's command.

const assert = require("node:assert/strict");
const fs = require("node:fs");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { ElicitRequestSchema } = require("@modelcontextprotocol/sdk/types.js");

async function main(workspace, command, ...args) {
  const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} } });
  const prompts = [];
  client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
    prompts.push(params.message);
    return { action: "accept", content: { allow: true } };
  });
  await client.connect(new StdioClientTransport({ command, args }));
  const call = (name, given, options) => client.callTool({ name, arguments: given }, undefined, options);
  const text = async (...args) => (await call(...args)).content.at(-1).text;

  const { tools } = await client.listTools();
  assert.ok(tools.find((tool) => tool.name === "fs_read").annotations.readOnlyHint);
  assert.ok((await call("fs_read", { path: "missing" })).isError);

  // A message of this size would close the client.
  await call("fs_write", { path: "large", data: "x".repeat(11 << 20) });
  assert.match(await text("fs_read", { path: "large", length: 11 << 20 }), /of 11534336; go on with offset=32768]$/);
  assert.equal(await text("fs_delete", { path: "large" }), "ok");
  assert.match(prompts.join(), /fs\.delete\npath: "large"$/);

  const data = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
  fs.writeFileSync(`${workspace}/dot.png`, data, "base64");
  assert.deepEqual((await call("fs_read", { path: "dot.png" })).content, [{ type: "image", data, mimeType: "image/png" }]);

  const script = { code: "echo begun; sleep 90", language: "sh" };
  const pid = Number((await text("proc_run", { ...script, wait: 0 })).match(/pid=(\d+)/)[1]);
  assert.equal(await text("proc_kill", { pid }), "ok");
  const patience = new AbortController();
  await assert.rejects(call("proc_run", script, { signal: patience.signal, onprogress: () => patience.abort() }));
  while ((await text("proc_list", {})).includes("running")) {}
  await client.close();
}

main(...process.argv.slice(2)).catch((error) => {
  console.error(error);
  process.exit(1);
});
