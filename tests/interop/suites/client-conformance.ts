// The official conformance suite against conformance-client: every scored scenario other than those of auth/.

import assert from "node:assert/strict";
import { test } from "node:test";

import { conformEach, requirements } from "../harness/conformance.ts";
import { conformanceClient } from "../harness/programs.ts";

const COUNTS = { "2025-11-25": 4, "2026-07-28": 7 };

for (const [revision, count] of Object.entries(COUNTS)) {
  test(`client conformance, ${revision}`, async (t) => {
    const scored = requirements(revision, "client").scored.filter((scenario) => !scenario.startsWith("auth/"));
    assert.equal(scored.length, count);
    const wanted = [...scored, "json-schema-2020-12-preservation"];
    await conformEach(t, revision, "client", ["--command", ...conformanceClient()], wanted);
  });
}
