// Three replicas on Valkey behind nginx. Both are configured by the text of the manual.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import net from "node:net";
import { tmpdir } from "node:os";
import path from "node:path";
import type { TestContext } from "node:test";

import { eventually } from "./clients.ts";
import { ANY_PORT, type Command, type Running, start } from "./programs.ts";

export interface Cluster {
  /** The load balancer. */
  url: URL;
  store: string;
  replicas: Running[];
  /** The replicas that have served a request which is over, by their addresses. */
  reached(): Set<string>;
}

const MANUAL = readFileSync(path.join(import.meta.dirname, "../../../docs/replicas.md"), "utf8");

/** `command` takes `--http` and `--store`. */
export async function cluster(t: TestContext, command: Command): Promise<Cluster> {
  const valkey = await daemon(t, (folder, port) => {
    const own = `bind 127.0.0.1\nport ${port}\ndir ${folder}\n`;
    writeFileSync(path.join(folder, "valkey.conf"), own + block("text"));
    return ["valkey-server", path.join(folder, "valkey.conf")];
  });
  const store = `redis://127.0.0.1:${valkey.port}`;
  const replicas = await Promise.all([0, 1, 2].map(() => start(t, [...command, "--http", ANY_PORT, "--store", store])));

  const nginx = await daemon(t, (folder, port) => {
    const site = block("nginx")
      .replace(/10\.0\.0\.(\d):8080/g, (_, number) => replicas[number - 1].url.host)
      .replace("listen 80;", `listen 127.0.0.1:${port};`);
    const scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`);
    const log = "log_format replica $upstream_addr; access_log replicas.log replica;";
    const main = "daemon off; master_process off; pid nginx.pid; events {}";
    writeFileSync(path.join(folder, "nginx.conf"), `${main} http { ${scratch.join(" ")} ${log} ${site} }`);
    return ["nginx", "-p", folder, "-e", "errors.log", "-c", "nginx.conf"];
  });
  const reached = () => new Set(readFileSync(path.join(nginx.folder, "replicas.log"), "utf8").match(/[\d.:]+/g));
  return { url: new URL(`http://127.0.0.1:${nginx.port}/mcp`), store, replicas, reached };
}

function block(language: string): string {
  const found = new RegExp(`\`\`\`${language}\n([^\`]+)`).exec(MANUAL);
  assert.ok(found, `the manual has no ${language} block`);
  return found[1];
}

/** Runs a program that has to be told its port, in a folder of its own, until the test ends. */
async function daemon(t: TestContext, setUp: (folder: string, port: number) => Command) {
  const [folder, port] = [mkdtempSync(path.join(tmpdir(), "mcpwire-interop-")), await freePort()];
  const [program, ...args] = setUp(folder, port);
  const child = spawn(program, args, { stdio: ["ignore", "ignore", "inherit"] });
  await once(child, "spawn");
  const closed = once(child, "close");
  t.after(async () => {
    child.kill("SIGKILL");
    await closed;
    rmSync(folder, { recursive: true });
  });
  await eventually(`${program} listens`, () => {
    const socket = net.connect(port, "127.0.0.1");
    return once(socket, "connect").then(() => Boolean(socket.destroy()), () => false);
  });
  return { folder, port };
}

async function freePort(): Promise<number> {
  const server = net.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as net.AddressInfo;
  await once(server.close(), "close");
  return port;
}
