// Each adapter in its real host, as docs/proxies.md sets it up, in front of two servers whose input is recorded.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import http from "node:http";
import net from "node:net";
import path from "node:path";
import { createInterface } from "node:readline";
import type { TestContext } from "node:test";

import { eventually } from "./clients.ts";
import { ANY_PORT, type Command, example, mcpwire, serve } from "./programs.ts";
import { scratchFolder } from "./scratch.ts";

const ROOT = path.join(import.meta.dirname, "../../..");

/** One request, as far as a server got it. */
export interface Received {
  headers: http.IncomingHttpHeaders;
  chunks: Buffer[];
  state: "open" | "whole" | "aborted";
}

export interface Proxy {
  url: URL;
  /** Where it speaks HTTP/2 without TLS, if it does. */
  http2?: URL;
  /** What the first server got, and what the second did, to which `add` is routed. */
  general: Received[];
  maths: Received[];
  /** Waits for a line of the log that starts so. */
  logs(start: string): Promise<void>;
}

interface Places {
  listen: string;
  http2: string;
  general: string;
  maths: string;
  folder: string;
}

export interface Host {
  name: string;
  hasHttp2: boolean;
  /** Whether it forwards a call that its headers name before all of the body has come. */
  streams: boolean;
  /** The command, and the file of its log unless that is its output. */
  prepare(places: Places): { command: Command; log?: string };
}

const routes = ({ listen, general, maths }: Places) => [
  `--listen=${listen}`,
  `--upstream=${general}`,
  `--route=add=${maths}`,
];

export const TOWER: Host = {
  name: "tower",
  hasHttp2: false,
  streams: true,
  prepare: (places) => ({ command: example("tower_proxy", ...routes(places), "--deny=delete") }),
};

export const PINGORA: Host = {
  name: "pingora",
  hasHttp2: false,
  streams: true,
  prepare: (places) => ({
    command: [path.join(ROOT, "adapters/pingora/target/debug/mcpwire-pingora"), ...routes(places)],
  }),
};

/** nginx with the manual's configuration, after each of `edits` has replaced a text in it. */
export function nginx(name: string, streams: boolean, ...edits: [string, string][]): Host {
  const prepare: Host["prepare"] = ({ listen, http2, general, maths, folder }) => {
    const [file, log] = [path.join(folder, "nginx.conf"), path.join(folder, "mcp.log")];
    const kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let config = /```nginx\n(.*?)```/s.exec(readFileSync(path.join(ROOT, "docs/proxies.md"), "utf8"))?.[1] ?? "";
    for (const [text, replacement] of [
      ...edits,
      ["proxy_request_buffering off", `proxy_request_buffering ${streams ? "off" : "on"}`],
      ["modules/", path.join(ROOT, "adapters/nginx/target/")],
      ["/var/log/nginx/mcp.log", log],
      ["\nhttp {", `\nhttp { ${kinds.map((kind) => `${kind}_temp_path ${folder};`).join(" ")}`],
      ["127.0.0.1:8080;", `${listen}; listen ${http2} http2;`],
      ["127.0.0.1:9001", general],
      ["127.0.0.1:9002", maths],
    ]) {
      assert.ok(config.includes(text), `the manual's configuration has no ${text}`);
      config = config.replace(text, () => replacement);
    }
    writeFileSync(file, config);
    const settings = `daemon off; master_process off; pid ${folder}/pid;`;
    return { command: ["nginx", "-e", "stderr", "-c", file, "-g", settings], log };
  };
  return { name, hasHttp2: true, streams, prepare };
}

/** Starts a host for the length of a test. It must live that long, and nginx must raise no alert. */
export async function startProxy(t: TestContext, host: Host, server = mcpwire("demo")): Promise<Proxy> {
  const folder = scratchFolder();
  const shared = server[1] === "demo" ? ["--store", path.join(folder, "sessions.db")] : [];
  const start = async () => tap(t, await serve(t, [...server, "--http", ANY_PORT, ...shared]));
  const [general, maths] = [await start(), await start()];
  const [listen, http2] = await freeAddresses(2);
  const { command, log } = host.prepare({ listen, http2, general: general.address, maths: maths.address, folder });

  const child = spawn(command[0], command.slice(1), { stdio: ["ignore", "pipe", "pipe"] });
  const closed = once(child, "close");
  const printed: string[] = [];
  for (const input of [child.stdout, child.stderr]) createInterface({ input }).on("line", (line) => printed.push(line));
  const isAlive = () => assert.equal(child.exitCode ?? child.signalCode, null, printed.join("\n"));
  t.after(async () => {
    isAlive();
    child.kill("SIGKILL");
    await closed;
    assert.doesNotMatch(printed.join("\n"), /\[(alert|crit|emerg)\]|panicked/);
  });
  const url = new URL(`http://${listen}/mcp`);
  await eventually("the proxy listens", () => (isAlive(), accepts(url)));

  const lines = () => [...printed, ...(log ? readFileSync(log, "utf8").split("\n") : [])];
  return {
    url,
    http2: host.hasHttp2 ? new URL(`http://${http2}/mcp`) : undefined,
    general: general.received,
    maths: maths.received,
    logs: (start) =>
      eventually(start, () => lines().some((line) => line.replace(/^.*?(?=mcp: )/, "").startsWith(start))).catch(() =>
        assert.fail(`no line starts with ${start}:\n${lines().join("\n")}`),
      ),
  };
}

/** Records the requests to a server. It passes one on only when it is whole, so the server never answers early. */
async function tap(t: TestContext, server: URL): Promise<{ address: string; received: Received[] }> {
  const received: Received[] = [];
  const listener = http.createServer((request, response) => {
    const { method, headers } = request;
    const entry: Received = { headers, chunks: [], state: "open" };
    received.push(entry);
    request.on("data", (chunk: Buffer) => entry.chunks.push(chunk));
    request.on("error", () => (entry.state = "aborted"));
    request.on("end", () => {
      entry.state = "whole";
      const onward = http.request(server, { method, headers, agent: false }, (reply) => {
        response.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
        reply.on("error", () => response.destroy()).pipe(response);
      });
      onward.on("error", () => response.destroy()).end(Buffer.concat(entry.chunks));
      response.on("close", () => onward.destroy());
    });
  });
  t.after(() => listener.close().closeAllConnections());
  return { address: await listenOnAnyPort(listener), received };
}

async function listenOnAnyPort(listener: net.Server): Promise<string> {
  await once(listener.listen(0, "127.0.0.1"), "listening");
  return `127.0.0.1:${(listener.address() as net.AddressInfo).port}`;
}

/** For programs that cannot say which port they took. */
async function freeAddresses(count: number): Promise<string[]> {
  const listeners = Array.from({ length: count }, () => net.createServer());
  const addresses = await Promise.all(listeners.map(listenOnAnyPort));
  await Promise.all(listeners.map((listener) => once(listener.close(), "close")));
  return addresses;
}

function accepts({ hostname, port }: URL): Promise<boolean> {
  const socket = net.connect(Number(port), hostname);
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}
