import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";

// Not in a test's `after` hook: those run in the order of registration, so it would race with the servers that write here.
const root = mkdtempSync(path.join(tmpdir(), "mcpwire-interop-"));
process.on("exit", () => rmSync(root, { recursive: true }));

/** An empty folder that is removed when the suite ends. */
export function scratchFolder(): string {
  return mkdtempSync(path.join(root, "test-"));
}
