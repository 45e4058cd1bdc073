// The official Python client against `mcpwire demo` and conformance-server. The checks are in python_client.py.

import assert from "node:assert/strict";
import path from "node:path";
import { test } from "node:test";

import { conformanceServer, ERAS, mcpwire, reach, REVISIONS, run, TRANSPORTS } from "../harness/programs.ts";

const SCRIPT = path.join(import.meta.dirname, "python_client.py");
const GROUPS = [
  { command: mcpwire("demo"), checks: ["demo"] },
  {
    command: conformanceServer(),
    checks: [
      "progress",
      "cancellation",
      "resources",
      "prompts",
      "subscriptions",
      "structured_array",
      "elicitation",
    ],
  },
];

for (const era of ERAS) {
  for (const transport of TRANSPORTS) {
    for (const { command, checks } of GROUPS) {
      test(`python, ${era}, ${transport}: ${checks.join(", ")}`, async (t) => {
        const target = [await reach(t, command, transport)].flat().map(String);
        const output = await run(["python", SCRIPT, era, checks.join(","), ...target]);
        assert.deepEqual(output.trim().split("\n"), [REVISIONS[era], ...checks]);
      });
    }
  }
}
