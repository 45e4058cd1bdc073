// The official conformance suite through the gateway, for each pair of eras and each kind of upstream.

import { test } from "node:test";

import { conform, requirements } from "../harness/conformance.ts";
import { entry, gateway } from "../harness/gateway.ts";
import { conformanceServer, ERAS, reach, REVISIONS, TRANSPORTS } from "../harness/programs.ts";

for (const caller of ERAS) {
  for (const upstream of ERAS) {
    for (const transport of TRANSPORTS) {
      test(`gateway conformance, ${caller} caller, ${upstream} upstream on ${transport}`, async (t) => {
        const { scored, unscored } = requirements(REVISIONS[caller], "server");
        // Tasks are an extension that mcpwire does not implement.
        const wanted = [...scored, ...unscored].filter((scenario) => !scenario.startsWith("tasks-"));
        const server = entry(await reach(t, conformanceServer(), transport));
        const fixtures = { ...server, prefix: "", roots: true, protocolVersion: REVISIONS[upstream] };
        const url = await reach(t, gateway(t, { fixtures }), "http");
        await conform(t, REVISIONS[caller], "server", ["--url", String(url)], wanted);
      });
    }
  }
}
