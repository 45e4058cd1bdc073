// The `mcpwire` command, and so the client, against the reference servers and a Python server.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, realpathSync, writeFileSync } from "node:fs";
import path from "node:path";
import { test } from "node:test";

import { type Command, ERAS, mcpwire, REVISIONS, serve, TRANSPORTS } from "../harness/programs.ts";
import { scratchFolder } from "../harness/scratch.ts";

const here = (name: string) => path.join(import.meta.dirname, name);
const reference = (name: string) => here(`../node_modules/@modelcontextprotocol/server-${name}/dist/index.js`);
const names = (entries: { name: string }[]) => entries.map((entry) => entry.name);

/** Runs subcommands against one target, and checks each one's exit status. */
function against(target: string[]) {
  const text = (words: string[], { input = "", status = 0 } = {}) => {
    const [program, ...args] = mcpwire(...words, ...target);
    const ran = spawnSync(program, args, { input, encoding: "utf8", timeout: 120_000 });
    assert.equal(ran.status, status, `${words.join(" ")}\n${ran.stdout}${ran.stderr}`);
    return ran.stdout.trimEnd();
  };
  return { text, json: (...words: string[]) => JSON.parse(text([...words, "--json"])) };
}

for (const [transport, endpoint] of Object.entries({ stdio: "", streamableHttp: "/mcp", sse: "/sse" })) {
  test(`server-everything, ${transport}`, async (t) => {
    const command: Command = ["node", "--import", here("../harness/loopback.ts"), reference("everything"), transport];
    const { text, json } = against(
      endpoint ? ["--url", String(new URL(endpoint, await serve(t, command)))] : ["--", "node", reference("everything")],
    );
    const listed = json("list");
    assert.equal(listed.revision, REVISIONS.legacy);
    assert.ok(names(listed.tools).includes("get-sum"));
    assert.equal(text(["call", "get-sum", "a=2", "b=3.5"]), "The sum of 2 and 3.5 is 5.5.");
    assert.match(text(["call", "get-sum", "a=two", "b=3"], { status: 1 }), /expected number/i);
    assert.match(text(["call", "get-tiny-image"]), /\[image: image\/png, [\d.]+ kB\]/);
    assert.match(text(["call", "trigger-long-running-operation", "duration=0.2", "steps=2"]), /completed/);
    const input = `Ada${"\n".repeat(30)}`;
    assert.match(text(["call", "trigger-elicitation-request"], { input }), /Name: Ada/);
    assert.match(text(["read", "demo://resource/dynamic/text/7"]), /^Resource 7:/);
    assert.match(text(["prompt", "args-prompt", "city=Oslo"]), /^user: .*Oslo/);
    const checked = json("check");
    assert.equal(checked.era, "legacy");
    assert.ok(names(checked.definitions).includes("echo"));
    const { calls, errors } = json("bench", "echo", "message=hi", "--calls", "40", "--concurrency", "4");
    assert.deepEqual({ calls, errors }, { calls: 40, errors: 0 });
  });
}

test("server-filesystem, from a config file", () => {
  const folder = realpathSync(scratchFolder());
  const [config, note] = [path.join(folder, "mcp.json"), path.join(folder, "note.txt")];
  const files = { command: "node", args: [reference("filesystem"), "${workspaceFolder}"] };
  writeFileSync(config, JSON.stringify({ mcpServers: { files } }));
  const { text } = against(["--config", config, "--server", "files"]);

  assert.match(text(["list"]), /path=string content=string/);
  text(["call", "write_file", `path=${note}`, "content=12\nzwölf\n"]);
  assert.equal(readFileSync(note, "utf8"), "12\nzwölf\n");
  assert.equal(text(["call", "read_text_file", `path=${note}`, "head=1"]), "12");
  assert.match(text(["call", "read_multiple_files", `paths=${note}`, `paths=${config}`]), /zwölf[^]*mcpServers/);
  assert.match(text(["call", "read_text_file", `path=${note}.missing`], { status: 1 }), /ENOENT/);
});

for (const era of ERAS) {
  for (const transport of TRANSPORTS) {
    test(`python server, ${era}, ${transport}`, async (t) => {
      const command: Command = ["python", here("command_server.py")];
      const { text, json } = against([
        ...(era === "legacy" ? ["--revision", REVISIONS.legacy] : []),
        ...(transport === "http" ? ["--url", String(await serve(t, [...command, "--http"]))] : ["--", ...command]),
      ]);
      const listed = json("list");
      assert.equal(listed.revision, REVISIONS[era]);
      assert.deepEqual(names(listed.tools), ["total", "fail"]);
      assert.deepEqual(json("call", "total", "numbers=2", "numbers=3", "scale=10").structuredContent, { result: 50 });
      assert.match(text(["call", "fail"], { status: 1 }), /out of paper/);
      assert.equal(text(["read", "greeting://Ada"]), "Hello, Ada");
      assert.equal(text(["prompt", "review", "code=12"]), "user: Review 12");
    });
  }
}
