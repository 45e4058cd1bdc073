// docs/team.md, run as it is written, with its hosts and folders replaced by ones on this machine.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import path from "node:path";
import { createInterface } from "node:readline";
import { test, type TestContext } from "node:test";

import { CLIENTS, eventually, type Session, textOf } from "../harness/clients.ts";
import { startExchanger } from "../harness/exchange.ts";
import { freeAddress } from "../harness/issuer.ts";
import { type Command, mcpwire, run, serve } from "../harness/programs.ts";
import { scratchFolder } from "../harness/scratch.ts";

const MANUAL = readFileSync(path.join(import.meta.dirname, "../../../docs/team.md"), "utf8");
const RESOURCE = "https://mcp.example/mcp";

async function startPython(t: TestContext, name: string, issuer: string): Promise<string> {
  const script = path.join(import.meta.dirname, "team_server.py");
  const server = spawn("python", [script, name, issuer], { stdio: ["ignore", "ignore", "pipe"] });
  t.after(() => server.kill("SIGKILL"));
  const [line] = await once(createInterface({ input: server.stderr }), "line");
  assert.match(line, /^http:/);
  return line;
}

async function refusal(call: ReturnType<Session["call"]>): Promise<string> {
  const result = await call;
  assert.ok(result.isError && result.content[0].type === "text", JSON.stringify(result));
  return result.content[0].text;
}

test("a gateway for a team", async (t) => {
  const folder = realpathSync(scratchFolder());
  const srv = path.join(folder, "srv");
  mkdirSync(path.join(srv, "docs/drafts"), { recursive: true });
  const issuer = await startExchanger(t, "gateway:exchange-secret");
  const [tickets, wiki] = await Promise.all(["tickets", "wiki"].map((name) => startPython(t, name, issuer.url)));
  const local = MANUAL.replaceAll("/srv", srv)
    .replaceAll("https://login.example", issuer.url)
    .replace("https://tickets.example/mcp", tickets)
    .replace("https://wiki.example/mcp", wiki);
  const [config, setUp, check, serving, denial] = [...local.matchAll(/```\w+\n(.*?)\n```/gs)].map((block) => block[1]);
  for (const [file, content] of Object.entries({
    "team.json": config,
    "ada.token": "token-of-ada\n",
    "bot-ci.token": "token-of-bot\r\n",
    "srv/docs/guide.md": "guide",
    "srv/payroll.csv": "payroll",
  })) {
    writeFileSync(path.join(folder, file), content);
  }
  const environment = `export PATH='${path.dirname(mcpwire()[0])}':"$PATH" EXCHANGE_SECRET=exchange-secret`;
  const shell = (script: string): Command => ["sh", "-ec", `cd '${folder}'; ${environment}; ${script}`];

  await run(shell(setUp));
  const checked = await run(shell(check));
  assert.match(checked, /files__read_text_file +allow +gateway\.policy\.allow\[4\] where "path" is an absolute path/);
  assert.match(checked, /files__write_file +deny +gateway\.policy\.deny\[0\]/);
  assert.match(checked, /tickets__whoami +allow/);

  const admins = [await freeAddress(), await freeAddress()];
  const replicas: URL[] = [];
  for (const admin of admins) {
    const url = new URL(`http://${await freeAddress()}/mcp`);
    const command = serving.replace("127.0.0.1:8081", url.host).replace("127.0.0.1:9091", admin);
    await serve(t, shell(`exec ${command}`));
    await eventually("it is ready", async () => (await fetch(`http://${admin}/readyz`)).ok);
    await eventually("it listens", () => fetch(url).then(Boolean, () => false));
    replicas.push(url);
  }
  const key = readFileSync(path.join(folder, "bot-ci.key"), "utf8").trim();
  const tokens = {
    ada: issuer.mint("ada", RESOURCE),
    bob: issuer.mint("bob", RESOURCE, "writer"),
    kim: issuer.mint("kim", RESOURCE, "admin"),
    bot: key,
  };
  const as = (who: keyof typeof tokens, replica: URL, endpoint = "") =>
    Object.assign(new URL(replica.href + endpoint), { username: tokens[who] });
  const file = (name: string) => ({ path: `${srv}/${name}`, content: "draft" });

  for (const [number, { name, connect }] of CLIENTS.entries()) {
    await t.test(name, async (t) => {
      const replica = replicas[number % 2];
      const [ada, bob, kim, bot] = await Promise.all(
        (["ada", "bob", "kim", "bot"] as const).map((who) => connect(t, as(who, replica))),
      );
      const read = (who: Session, name: string) => who.call("files__read_text_file", { path: file(name).path });
      assert.equal(textOf(await read(ada, "docs/guide.md")), "guide");
      assert.equal(await refusal(read(ada, "docs/../payroll.csv")), denial);
      assert.equal(textOf(await read(kim, "payroll.csv")), "payroll");
      assert.ok(textOf(await bob.call("files__write_file", file("docs/drafts/a.md"))));
      assert.match(await refusal(bob.call("files__write_file", file("docs/guide.md"))), /under .*drafts$/);
      for (const who of [ada, bot]) {
        await assert.rejects(who.call("files__write_file", file("docs/drafts/b.md")), /Unknown tool/);
      }

      const entities = [{ name, entityType: "client", observations: [] }];
      await bob.call("memory__create_entities", { entities });
      assert.match(textOf(await ada.call("memory__search", { query: name })), /client/);
      await assert.rejects(ada.call("memory__create_entities", { entities }), /scope|403/);

      assert.equal(textOf(await ada.call("tickets__whoami")), "ada");
      assert.equal(textOf(await bot.call("tickets__whoami")), "bot");
      assert.match(await refusal(bob.call("tickets__whoami")), /mcpwire secrets set TICKETS --principal .*#bob/);
      assert.equal(textOf(await ada.call("wiki__whoami")), "ada");
      assert.equal(textOf(await (await connect(t, as("bob", replica, "/wiki"))).call("whoami")), "bob");
      assert.match(await refusal(bot.call("wiki__whoami")), /Waiting will not help/);
    });
  }

  await t.test("each replica exchanges a caller's token once", () => {
    assert.deepEqual(issuer.exchanged.sort(), ["ada", "ada", "bob", "bob", "kim", "kim"]);
  });

  await t.test("a secret that is set later reaches both replicas", async (t) => {
    await run(shell(`echo token-of-bob > ada.token; ${setUp.split("\n").at(-1)?.replace("#ada", "#bob")}`));
    for (const replica of replicas) {
      const { call } = await CLIENTS[0].connect(t, as("bob", replica));
      await eventually("bob is known", async () => !(await call("tickets__whoami")).isError);
      assert.equal(textOf(await call("tickets__whoami")), "bob");
    }
  });

  await t.test("the operator sees that all is up, and no secret", async () => {
    const status = await (await fetch(`http://${admins[0]}/status`)).text();
    const { ready, servers } = JSON.parse(status);
    assert.deepEqual([ready, ...Object.keys(servers).map((name) => servers[name].state)], [true, "up", "up", "up", "up"]);
    const audit = readFileSync(path.join(folder, "audit.jsonl"), "utf8");
    assert.match(audit, /#ada".*"name":"files__read_text_file".*"outcome":"denied"/);
    assert.doesNotMatch(status + audit + checked + readFileSync(path.join(folder, "team.db"), "latin1"), /token-of/);
  });
});
