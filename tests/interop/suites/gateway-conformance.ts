// The official conformance suite through the gateway, for each pair of eras and each kind of upstream.

import { writeFileSync } from "node:fs";
import path from "node:path";
import { test } from "node:test";

import { conform, requirements } from "../harness/conformance.ts";
import { entry, gateway } from "../harness/gateway.ts";
import { conformanceServer, ERAS, reach, REVISIONS, TRANSPORTS } from "../harness/programs.ts";
import { scratchFolder } from "../harness/scratch.ts";

/** What cannot apply when a 2026-07-28 caller is asked by a legacy server, and why. */
const BEYOND_A_LEGACY_SERVER = {
  "input-required-result-basic-elicitation": 'it expects the key "user_name", and a legacy question has none',
  "input-required-result-ignore-extra-params": "it answers under that key before anything was asked",
  "input-required-result-multiple-input-requests": "a legacy server's questions are not grouped in rounds",
};

for (const caller of ERAS) {
  for (const upstream of ERAS) {
    for (const transport of TRANSPORTS) {
      test(`gateway conformance, ${caller} caller, ${upstream} upstream on ${transport}`, async (t) => {
        const { scored, unscored } = requirements(REVISIONS[caller], "server");
        // A legacy server makes no tasks.
        const applies = (scenario: string) => upstream === "modern" || !scenario.startsWith("tasks-");
        const all = [...scored, ...unscored].filter(applies);
        const excused = caller === "modern" && upstream === "legacy" ? BEYOND_A_LEGACY_SERVER : {};
        for (const [scenario, why] of Object.entries(excused)) t.diagnostic(`${scenario} cannot apply: ${why}`);
        const wanted = all.filter((scenario) => !(scenario in excused));
        // With this, the suite also fails if an excused scenario passes.
        const baseline = path.join(scratchFolder(), "expected.yaml");
        writeFileSync(baseline, JSON.stringify({ server: Object.keys(excused) }));

        const server = entry(await reach(t, conformanceServer(), transport));
        const fixtures = { ...server, prefix: "", roots: true, protocolVersion: REVISIONS[upstream] };
        const url = await reach(t, gateway(t, { fixtures }), "http");
        const args = ["--url", String(url), "--expected-failures", baseline];
        await conform(t, REVISIONS[caller], "server", args, wanted);
      });
    }
  }
}
