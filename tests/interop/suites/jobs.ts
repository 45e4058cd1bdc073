// Jobs as users meet them: the checksums example through the official clients, and tasks through the command.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, truncateSync, writeFileSync } from "node:fs";
import path from "node:path";
import { describe, test } from "node:test";

import { CLIENTS, eventually, textOf } from "../harness/clients.ts";
import { entry, gateway } from "../harness/gateway.ts";
import { start, status } from "../harness/jobs.ts";
import { conformanceServer, example, mcpwire, reach, run } from "../harness/programs.ts";
import { scratchFolder } from "../harness/scratch.ts";

/** A folder of random files, and what hashing it must give. */
function tree(): { root: string; sums: string } {
  const root = scratchFolder();
  mkdirSync(path.join(root, "deep"));
  const lines = ["a.bin", "deep/b.bin", "deep/c.bin"].map((name, at) => {
    const bytes = randomBytes(at * 1_000_000);
    writeFileSync(path.join(root, name), bytes);
    return `${createHash("sha256").update(bytes).digest("hex")}  ${name}`;
  });
  return { root, sums: lines.join("\n") };
}

for (const { name, connect } of CLIENTS) {
  describe(`checksums, ${name}`, () => {
    test("hashes within the call for a client without tasks, and keeps to its root", async (t) => {
      const { root, sums } = tree();
      const { call } = await connect(t, example("checksums", root));
      assert.equal(textOf(await call("hash_tree")), sums);
      assert.equal((await call("hash_tree", { folder: ".." })).isError, true);
    });

    test("gives a polled job's result to a later process on the same store", async (t) => {
      const { root, sums } = tree();
      const command = example("checksums", root, path.join(scratchFolder(), "jobs.db"));
      const first = await connect(t, command);
      const job = await start(first, "start_hashing");
      await status(first, job, /has finished/);
      await first.client.close();
      const second = await connect(t, command);
      assert.deepEqual((await status(second, job, /has finished/)).slice(1), [sums]);
      await second.client.close();
    });

    test("shows progress, and keeps what was hashed before a stop", async (t) => {
      const { root, sums } = tree();
      // It takes no room, and far longer to read than the test lasts.
      writeFileSync(path.join(root, "sparse.bin"), "");
      truncateSync(path.join(root, "sparse.bin"), 2 ** 40);
      const session = await connect(t, example("checksums", root));
      const job = await start(session, "start_hashing");
      await status(session, job, /Progress: 3 of 4 \(sparse.bin\)/);
      await session.call("stop_job", { job });
      assert.equal((await status(session, job, /has stopped/)).slice(1).join("\n"), sums);
    });
  });
}

test("the command follows a task, directly and through the gateway", async (t) => {
  const { root, sums } = tree();
  const server = example("checksums", root);
  for (const target of [server, gateway(t, { files: { ...entry(server), prefix: "" } })]) {
    assert.equal(await run(mcpwire("call", "hash_tree", "--", ...target)), `${sums}\n`);
  }
});

test("Ctrl-C cancels the command's task", async (t) => {
  const url = String(await reach(t, conformanceServer(), "http"));
  const [program, ...args] = mcpwire("call", "slow_compute", "seconds=600", "--trace", "--url", url);
  const command = spawn(program, args, { stdio: ["ignore", "ignore", "pipe"] });
  t.after(() => command.kill("SIGKILL"));
  const closed = once(command, "close");
  let trace = "";
  command.stderr.on("data", (chunk) => (trace += chunk));
  await eventually("the task is polled", () => trace.includes('"statusMessage"'));
  command.kill("SIGINT");
  assert.deepEqual(await closed, [130, null]);

  const job = /"taskId":"(\w+)"/.exec(trace)?.[1] ?? assert.fail(trace);
  await status(await CLIENTS[0].connect(t, new URL(url)), job, /has stopped/);
});
