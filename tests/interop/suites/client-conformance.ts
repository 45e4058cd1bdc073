// The official conformance suite against conformance-client: every scored scenario, and client credentials.

import assert from "node:assert/strict";
import { test } from "node:test";

import { conform, requirements } from "../harness/conformance.ts";
import { conformanceClient } from "../harness/programs.ts";

const COUNTS = { "2025-11-25": 18, "2026-07-28": 32 };
const UNSCORED = [
  "json-schema-2020-12-preservation",
  "auth/client-credentials-basic",
  "auth/client-credentials-jwt",
];

for (const [revision, count] of Object.entries(COUNTS)) {
  test(`client conformance, ${revision}`, async (t) => {
    const { scored } = requirements(revision, "client");
    assert.equal(scored.length, count);
    const wanted = [...scored, ...UNSCORED];
    await conform(t, revision, "client", ["--command", ...conformanceClient()], wanted);
  });
}
