// The two official TypeScript clients behind one interface, so that each check is written once.

import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { setTimeout } from "node:timers/promises";

import * as v2 from "@modelcontextprotocol/client";
import * as v2Stdio from "@modelcontextprotocol/client/stdio";
import * as v1 from "@modelcontextprotocol/sdk/client/index.js";
import * as v1Stdio from "@modelcontextprotocol/sdk/client/stdio.js";
import * as v1Http from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

import { type Era, REVISIONS, type Target } from "./programs.ts";

interface CallOptions {
  signal?: AbortSignal;
  onprogress?: (update: { progress: number; total?: number }) => void;
}

type Elicit = (message: string) => v2.ElicitResult;

export interface Session {
  /** For the methods that both clients spell alike. */
  client: v1.Client | v2.Client;
  /** The notifications that have come, other than progress. */
  heard: { method: string; params?: Record<string, unknown> }[];
  call(name: string, args?: Record<string, unknown>, options?: CallOptions): Promise<v2.CallToolResult>;
  /** Subscribes to a resource and to the list of tools, in the way of the era. */
  watch(uri: string): Promise<unknown>;
}

export interface ClientKind {
  name: string;
  era: Era;
  /** Connects for the length of a test, and checks the revision that was agreed. */
  connect(t: TestContext, target: Target, elicit?: Elicit): Promise<Session>;
}

export const CLIENTS: ClientKind[] = [
  { name: "client 2, modern", era: "modern", connect: (...args) => connectV2("modern", ...args) },
  { name: "client 2, legacy", era: "legacy", connect: (...args) => connectV2("legacy", ...args) },
  { name: "sdk 1, legacy", era: "legacy", connect: connectV1 },
];

/** The text of a result that is one text and no error. */
export function textOf({ content, isError }: v2.CallToolResult): string {
  assert.ok(!isError && content.length === 1 && content[0].type === "text", JSON.stringify(content));
  return content[0].text;
}

/** Waits for something that no reply announces. */
export async function eventually(what: string, holds: () => boolean | Promise<boolean>): Promise<void> {
  const deadline = Date.now() + 20_000;
  while (!(await holds())) {
    assert.ok(Date.now() < deadline, `timed out waiting until ${what}`);
    await setTimeout(20);
  }
}

const INFO = { name: "mcpwire-interop", version: "1.0.0" };

async function connectV2(era: Era, t: TestContext, target: Target, elicit?: Elicit): Promise<Session> {
  const client = new v2.Client(INFO, {
    capabilities: elicit ? { elicitation: {} } : {},
    versionNegotiation: { mode: era === "modern" ? "auto" : "legacy" },
  });
  if (elicit) client.setRequestHandler("elicitation/create", ({ params }) => elicit(params.message));
  const heard = attend(t, client);
  await client.connect(
    target instanceof URL
      ? new v2.StreamableHTTPClientTransport(...overHttp(target))
      : new v2Stdio.StdioClientTransport({ command: target[0], args: target.slice(1) }),
  );
  assert.deepEqual([client.getProtocolEra(), client.getNegotiatedProtocolVersion()], [era, REVISIONS[era]]);
  return {
    client,
    heard,
    call: (name, args, options) => client.callTool({ name, arguments: args }, options),
    watch: (uri) =>
      era === "modern"
        ? client.listen({ toolsListChanged: true, resourceSubscriptions: [uri] })
        : client.subscribeResource({ uri }),
  };
}

async function connectV1(t: TestContext, target: Target, elicit?: Elicit): Promise<Session> {
  const client = new v1.Client(INFO, { capabilities: elicit ? { elicitation: {} } : {} });
  if (elicit) client.setRequestHandler(ElicitRequestSchema, ({ params }) => elicit(params.message));
  const heard = attend(t, client);
  const transport: Parameters<v1.Client["connect"]>[0] =
    target instanceof URL
      ? new v1Http.StreamableHTTPClientTransport(...overHttp(target))
      : new v1Stdio.StdioClientTransport({ command: target[0], args: target.slice(1) });
  // This client tells only its transport which revision was agreed.
  let revision;
  const tell = transport.setProtocolVersion?.bind(transport);
  transport.setProtocolVersion = (version) => {
    revision = version;
    tell?.(version);
  };
  await client.connect(transport);
  assert.equal(revision, REVISIONS.legacy);
  return {
    client,
    heard,
    call: async (name, args, options) =>
      (await client.callTool({ name, arguments: args }, undefined, options)) as v2.CallToolResult,
    watch: (uri) => client.subscribeResource({ uri }),
  };
}

/** A URL's user name is sent as the bearer token. */
function overHttp(target: URL): [URL, { requestInit: RequestInit }] {
  const headers: Record<string, string> = target.username ? { authorization: `Bearer ${target.username}` } : {};
  return [new URL(target.pathname, target.origin), { requestInit: { headers } }];
}

/** Collects a client's notifications, and closes it when the test ends. */
function attend(t: TestContext, client: Session["client"]): Session["heard"] {
  const heard: Session["heard"] = [];
  client.fallbackNotificationHandler = async (notification: Session["heard"][number]) => {
    heard.push(notification);
  };
  t.after(() => client.close());
  return heard;
}
