// The official conformance suite against conformance-server: every scenario.

import assert from "node:assert/strict";
import { test } from "node:test";

import { conform, requirements } from "../harness/conformance.ts";
import { conformanceServer, reach } from "../harness/programs.ts";

const COUNTS = {
  "2025-11-25": { scored: 30, unscored: 3 },
  "2026-07-28": { scored: 37, unscored: 13 },
};

for (const [revision, counts] of Object.entries(COUNTS)) {
  test(`server conformance, ${revision}`, async (t) => {
    const { scored, unscored } = requirements(revision, "server");
    assert.deepEqual({ scored: scored.length, unscored: unscored.length }, counts);
    const url = await reach(t, conformanceServer(), "http");
    await conform(t, revision, "server", ["--url", String(url)], [...scored, ...unscored]);
  });
}
