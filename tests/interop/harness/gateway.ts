import { writeFileSync } from "node:fs";
import path from "node:path";
import type { TestContext } from "node:test";

import { mcpwire, type Target } from "./programs.ts";
import { scratchFolder } from "./scratch.ts";

/** The entry of a config file that reaches `target`. */
export function entry(target: Target): object {
  return target instanceof URL ? { url: target } : { command: target[0], args: target.slice(1) };
}

/** The path of a config file that lists these servers. */
export function configFile(t: TestContext, mcpServers: Record<string, object>): string {
  const file = path.join(scratchFolder(), "mcp.json");
  writeFileSync(file, JSON.stringify({ mcpServers }));
  return file;
}

export const gateway = (t: TestContext, servers: Record<string, object>) =>
  mcpwire("gateway", "--config", configFile(t, servers));
