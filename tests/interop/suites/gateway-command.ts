// `mcpwire gateway` as a process: its signals, and its address for operators.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import path from "node:path";
import { test, type TestContext } from "node:test";

import { CLIENTS, eventually, textOf } from "../harness/clients.ts";
import { configFile, entry } from "../harness/gateway.ts";
import { ANY_PORT, mcpwire } from "../harness/programs.ts";
import { scratchFolder } from "../harness/scratch.ts";

async function launch(t: TestContext, servers: Record<string, object>) {
  const file = configFile(t, servers);
  const [program, ...args] = mcpwire("gateway", "--config", file, "--http", ANY_PORT, "--admin", ANY_PORT);
  const gateway = spawn(program, args, { stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(gateway, "exit");
  t.after(() => gateway.kill() && exited);
  let log = "";
  gateway.stderr.on("data", (text) => (log += text));
  const logged = async (pattern: RegExp) => {
    await eventually(`the log has ${pattern}`, () => pattern.test(log));
    return pattern.exec(log)?.[1] ?? "";
  };
  const admin = await logged(/Metrics at (\S+)\n/);
  const { call } = await CLIENTS[0].connect(t, new URL(await logged(/Serving (\S+)\n/)));
  return { gateway, exited, file, logged, call, get: (route: string) => fetch(new URL(route, admin)) };
}

test("SIGHUP reloads under a running call, and a bad file changes nothing", async (t) => {
  const demo = entry(mcpwire("demo"));
  const { gateway, file, logged, call, get } = await launch(t, { old: demo });
  await eventually("it is ready", async () => (await get("/readyz")).ok);
  assert.equal((await get("/healthz")).status, 200);
  const running = call("old__sleep", { ms: 2000 });
  await call("old__sleep", { ms: 200 });

  writeFileSync(file, JSON.stringify({ mcpServers: { new: demo } }));
  gateway.kill("SIGHUP");
  await logged(/Reloaded/);
  await assert.rejects(call("old__echo", { text: "a" }), /Unknown tool/);
  assert.equal(textOf(await running), "Slept 2000 ms");

  writeFileSync(file, '{"mcpServers": {');
  gateway.kill("SIGHUP");
  await logged(/Kept the old config: .*mcp\.json:1:/);
  assert.equal(textOf(await call("new__echo", { text: "a" })), "a");
  assert.match(await (await get("/metrics")).text(), /server="old",method="tools\/call",outcome="ok",tool="sleep"} 2/);
});

/** A gateway whose child ignores SIGTERM, and stays after the end of its input. */
async function withStubbornChild(t: TestContext) {
  const cwd = scratchFolder();
  const script = `trap '' TERM; echo $$ >id; "$@"; exec sleep 60`;
  const launched = await launch(t, { s: { ...entry(["sh", "-c", script, "sh", ...mcpwire("demo")]), cwd } });
  await launched.call("s__echo", { text: "a" });
  return { ...launched, group: Number(readFileSync(path.join(cwd, "id"), "utf8")) };
}

test("SIGTERM ends the process group of a stubborn child", async (t) => {
  const { gateway, exited, group } = await withStubbornChild(t);
  gateway.kill("SIGTERM");
  assert.deepEqual(await exited, [0, null]);
  assert.throws(() => process.kill(-group, 0), { code: "ESRCH" });
});

test("SIGKILL ends it too", async (t) => {
  const { gateway, group } = await withStubbornChild(t);
  gateway.kill("SIGKILL");
  // Nobody may be there to reap it.
  const stat = () => readFile(`/proc/${group}/stat`, "utf8").catch(() => ") Z");
  await eventually("the child has exited", async () => (await stat()).includes(") Z"));
});
