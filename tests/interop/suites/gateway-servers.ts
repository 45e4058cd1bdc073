// The official clients use other people's servers through one gateway. The two embedding examples run too.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { realpathSync, writeFileSync } from "node:fs";
import { connect as dial } from "node:net";
import path from "node:path";
import { createInterface } from "node:readline";
import { test, type TestContext } from "node:test";
import { pathToFileURL } from "node:url";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ListRootsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

import { CLIENTS, textOf } from "../harness/clients.ts";
import { configFile, entry, gateway } from "../harness/gateway.ts";
import { ANY_PORT, ERAS, example, mcpwire, REVISIONS, run, serve } from "../harness/programs.ts";
import { scratchFolder } from "../harness/scratch.ts";

const SCRIPT = path.join(import.meta.dirname, "gateway_peers.py");

function folderWithNote(t: TestContext, text: string) {
  const folder = realpathSync(scratchFolder());
  writeFileSync(path.join(folder, "note.txt"), text);
  return { folder, note: path.join(folder, "note.txt") };
}

test("three servers behind one gateway", async (t) => {
  const { folder, note } = folderWithNote(t, "rye bread");
  const servers = {
    everything: { ...entry(["mcp-server-everything", "stdio"]), shared: true },
    files: entry(["mcp-server-filesystem", folder]),
    python: { ...entry(["python", SCRIPT, "serve"]), shared: true },
  };
  const url = await serve(t, [...gateway(t, servers), "--http", ANY_PORT]);

  for (const { name, connect } of CLIENTS) {
    await t.test(name, async (t) => {
      const { client, call } = await connect(t, url);
      const prefixes = (await client.listTools()).tools.map((tool) => tool.name.split("__")[0]);
      assert.deepEqual([...new Set(prefixes)], Object.keys(servers));
      assert.equal(textOf(await call("everything__echo", { message: "é 🦀" })), "Echo: é 🦀");
      assert.equal(textOf(await call("files__read_text_file", { path: note })), "rye bread");
      assert.equal(textOf(await call("python__shout", { text: "tea" })), "TEA");

      const steps: number[] = [];
      const onprogress = ({ progress }: { progress: number }) => steps.push(progress);
      await call("everything__trigger-long-running-operation", { duration: 0.6, steps: 3 }, { onprogress });
      assert.deepEqual(steps.slice(0, 2), [1, 2]);
      const [{ uri }] = (await client.listResources()).resources;
      assert.equal((await client.readResource({ uri })).contents[0].uri, uri);
      assert.equal((await client.getPrompt({ name: "everything__simple-prompt" })).messages.length, 1);
    });
  }

  for (const era of ERAS) {
    await t.test(`python, ${era}`, async () => {
      const lines = (await run(["python", SCRIPT, era, String(url), note])).trim().split("\n");
      assert.deepEqual(lines, [REVISIONS[era], "everything files python", "Echo: hi", "rye bread", "TEA"]);
    });
  }

  await t.test("server-filesystem keeps its operator's directories", async (t) => {
    const own = folderWithNote(t, "secret");
    const client = new Client({ name: "rooted", version: "1" }, { capabilities: { roots: {} } });
    let asked = false;
    client.setRequestHandler(ListRootsRequestSchema, () => {
      asked = true;
      return { roots: [{ uri: String(pathToFileURL(own.folder)) }] };
    });
    t.after(() => client.close());
    await client.connect(new StreamableHTTPClientTransport(url));
    const read = (path: string) => client.callTool({ name: "files__read_text_file", arguments: { path } });
    assert.deepEqual((await read(note)).content, [{ type: "text", text: "rye bread" }]);
    assert.equal((await read(own.note)).isError, true);
    assert.equal(asked, false);
  });
});

test("the guarded example allows, reroutes and refuses", async (t) => {
  const url = await serve(t, example("guarded", configFile(t, { demo: entry(mcpwire("demo")) }), ANY_PORT));
  const { call } = await CLIENTS[0].connect(t, url);
  assert.equal(textOf(await call("demo__add", { a: 1, b: 2 })), "3");
  assert.equal(textOf(await call("say", { text: "hello" })), "hello");
  await assert.rejects(call("demo__echo", { text: "a", path: "../up" }), /The path must be relative/);
  assert.match(await (await fetch(new URL("/metrics", url))).text(), /outcome="denied",tool="\w*"} 1/);
});

test("the relay example keeps apart two clients that use the same id", async (t) => {
  const [program, ...args] = example("relay", ANY_PORT, ...mcpwire("demo"));
  const relay = spawn(program, args, { stdio: ["ignore", "ignore", "pipe"] });
  t.after(() => relay.kill());
  const [banner] = await once(createInterface({ input: relay.stderr }), "line");
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": REVISIONS.modern,
    "io.modelcontextprotocol/clientCapabilities": {},
  };
  const sleep = async (ms: number) => {
    const socket = dial(Number(banner.split(":").at(-1)), "127.0.0.1");
    const params = { name: "sleep", arguments: { ms }, _meta };
    socket.write(JSON.stringify({ jsonrpc: "2.0", id: "same", method: "tools/call", params }) + "\n");
    const [line] = await once(createInterface({ input: socket }), "line");
    socket.end();
    const { id, result } = JSON.parse(line);
    return `${id}: ${textOf(result)}`;
  };
  assert.deepEqual(await Promise.all([sleep(200), sleep(1)]), ["same: Slept 200 ms", "same: Slept 1 ms"]);
});
