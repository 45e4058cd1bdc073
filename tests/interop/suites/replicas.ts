// The official clients against three replicas behind round-robin nginx.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import path from "node:path";
import { describe, test, type TestContext } from "node:test";

import { CLIENTS, eventually, textOf } from "../harness/clients.ts";
import { cluster } from "../harness/cluster.ts";
import { start, status } from "../harness/jobs.ts";
import { conformanceServer, ERAS, mcpwire, REVISIONS, run } from "../harness/programs.ts";
import { scratchFolder } from "../harness/scratch.ts";

const WATCHED = "test://watched-resource";
const TWO_QUESTIONS = "test_input_required_result_multi_round";
const form = () => ({ action: "accept" as const, content: { name: "Ada", color: "green" } });

/** Gateways that take API keys, each with the fixtures as its child. */
async function gateways(t: TestContext, childRevision: string) {
  const config = path.join(scratchFolder(), "mcp.json");
  const child = { command: conformanceServer()[0], prefix: "", protocolVersion: childRevision };
  writeFileSync(config, JSON.stringify({ mcpServers: { child } }));
  const started = await cluster(t, mcpwire("gateway", "--config", config, "--auth", "keys"));
  const keys = (...args: string[]) => run(mcpwire("keys", ...args), { MCPWIRE_STORE: started.store });
  const statuses = (key: string) =>
    Promise.all(
      started.replicas.map(async ({ url }) => (await fetch(url, { headers: { authorization: `Bearer ${key}` } })).status),
    );
  const key = (await keys("create", "ada")).trim();
  await eventually("all know the key", async () => (await statuses(key)).every((status) => status === 405));
  started.url.username = key;
  return { ...started, keys, statuses: () => statuses(key) };
}

for (const { name, connect } of CLIENTS) {
  describe(name, () => {
    test("answers questions through other replicas than the one that asks", async (t) => {
      const { url, reached } = await cluster(t, conformanceServer());
      const { call } = await connect(t, url, form);
      assert.equal(textOf(await call(TWO_QUESTIONS)), "Ada likes green");
      await eventually("each replica has had a part", () => reached().size === 3);
    });

    test("finishes a job through other replicas, and learns that one was lost with its replica", async (t) => {
      const { url, replicas } = await cluster(t, [...conformanceServer(), "--job-lease-ms", "3000"]);
      const [balanced, direct] = [await connect(t, url), await connect(t, replicas[0].url)];
      const compute = (seconds: number) => start(direct, "polled_compute", { seconds });
      const [brief, long] = [await compute(1), await compute(600)];
      assert.equal((await status(balanced, brief, /has finished/))[1], "Computed nothing in 1 s");
      await replicas[0].kill();
      assert.equal((await status(balanced, brief, /has finished/))[1], "Computed nothing in 1 s");
      await status(balanced, long, /has failed. The job was interrupted/);
    });

    test("hears of a change that is made on any replica", async (t) => {
      const { url, replicas } = await cluster(t, conformanceServer());
      const { watch, heard } = await connect(t, url);
      await watch(WATCHED);
      const updates = () => heard.filter(({ params }) => params?.uri === WATCHED).length;
      const update = (replica: URL) => run(mcpwire("call", "update_watched_resource", "--url", replica.href));
      // A legacy client opens its GET stream in the background, and misses what changes before that.
      await eventually("the stream is open", async () => Boolean(await update(url).then(updates)));
      for (const replica of replicas) {
        const before = updates();
        await update(replica.url);
        await eventually("the update arrives", () => updates() > before);
      }
    });

    test("loses only the calls on a replica that is killed", async (t) => {
      const { url, replicas } = await cluster(t, conformanceServer());
      const { call } = await connect(t, url);
      const [stop, running, lost] = [new AbortController(), new Set(), new Set()];
      // Round robin gives each replica three of nine calls, or one more or less if the client opens a stream.
      const calls = [...Array(9).keys()].map((number) =>
        call("wait_for_cancellation", {}, { signal: stop.signal, onprogress: () => running.add(number) }).catch(() =>
          lost.add(number),
        ),
      );
      await eventually("all are running", () => running.size === 9);
      await replicas[0].kill();
      for (let number = 0; number < 12; number++) assert.ok(textOf(await call("test_simple_text")));
      assert.ok(lost.size <= 4, `${lost.size} calls were lost`);

      stop.abort();
      await Promise.all(calls);
      const count = async ({ url }: { url: URL }) => Number(await run(mcpwire("call", "count_cancellations", "--url", url.href)));
      await eventually("the calls on the others are cancelled", async () =>
        (await Promise.all(replicas.slice(1).map(count))).every((cancelled) => cancelled >= 2),
      );
    });

    for (const era of ERAS) {
      test(`answers a gateway's ${era} child through other gateways, until its key is revoked`, async (t) => {
        const { url, keys, statuses } = await gateways(t, REVISIONS[era]);
        const { call } = await connect(t, url, form);
        assert.equal(textOf(await call(TWO_QUESTIONS)), "Ada likes green");
        await keys("revoke", "ada");
        await eventually("all refuse the key", async () => (await statuses()).every((status) => status === 401));
        await assert.rejects(call("test_simple_text"));
      });
    }
  });
}

for (const era of ERAS) {
  test(`python, ${era}`, async (t) => {
    const { url, reached } = await cluster(t, conformanceServer());
    const checks = ["progress", "resources", "subscriptions", "elicitation"];
    const output = await run(["python", path.join(import.meta.dirname, "python_client.py"), era, checks.join(","), url.href]);
    assert.deepEqual(output.trim().split("\n"), [REVISIONS[era], ...checks]);
    assert.equal(reached().size, 3);
  });
}

test("the command follows a task through the replicas of a server, and of a gateway", async (t) => {
  const follow = (url: URL, ...more: string[]) =>
    run(mcpwire("call", "slow_compute", "seconds=2", "--url", url.origin + url.pathname, ...more));
  assert.equal(await follow((await cluster(t, conformanceServer())).url), "Computed nothing in 2 s\n");
  const { url } = await gateways(t, REVISIONS.modern);
  assert.equal(await follow(url, "--header", `Authorization: Bearer ${url.username}`), "Computed nothing in 2 s\n");
});
