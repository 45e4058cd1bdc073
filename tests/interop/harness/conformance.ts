// Running the official conformance suite, and judging each scenario by the checks that it recorded.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import type { TestContext } from "node:test";
import { parse } from "yaml";

import { run } from "./programs.ts";
import { scratchFolder } from "./scratch.ts";

type Leg = "server" | "client";
type Requirements = Record<Leg, string[]> & { not_scored: { scenario: string; leg: Leg }[] };

interface Check {
  id: string;
  status: "SUCCESS" | "FAILURE" | "WARNING" | "SKIPPED" | "INFO";
  errorMessage?: string;
  description: string;
}

/** The suite has only a placeholder for this scenario, which sends nothing to any server. */
const UNWRITTEN = "tasks-status-notifications";

/** The suite adds a check of the wire format to every scenario, whatever the scenario itself looks at. */
const isOwn = (check: Check) => !check.id.startsWith("wire-schema");

/** The names of a revision's scenarios. */
export function requirements(revision: string, leg: Leg): { scored: string[]; unscored: string[] } {
  const file = `../node_modules/@modelcontextprotocol/conformance/requirements/${revision}.yaml`;
  const all: Requirements = parse(readFileSync(new URL(file, import.meta.url), "utf8"));
  return {
    scored: all[leg],
    unscored: all.not_scored.filter((one) => one.leg === leg).map((one) => one.scenario),
  };
}

/** Runs a revision's requirements, and reports each of the `wanted` scenarios as a test of its own. */
export async function conform(t: TestContext, revision: string, leg: Leg, args: string[], wanted: string[]) {
  const results = scratchFolder();
  const suite = run(["conformance", leg, ...args, "--requirements", revision, "--output-dir", results]);
  // The scenarios say better what failed than the exit status does, so that is looked at last.
  await suite.catch(() => undefined);
  const files = readdirSync(results, { recursive: true, encoding: "utf8" });
  for (const scenario of wanted) {
    const isUnwritten = scenario === UNWRITTEN;
    await t.test(isUnwritten ? `the suite still skips ${scenario}` : scenario, (t) => {
      const pattern = new RegExp(`^(${leg}-)?${scenario}-\\d{4}-[\\dTZ-]+/checks\\.json$`);
      const found = files.filter((file) => pattern.test(file));
      assert.equal(found.length, 1, "the scenario runs once");
      const checks: Check[] = JSON.parse(readFileSync(path.join(results, found[0]), "utf8"));
      if (isUnwritten) assert.deepEqual(checks.filter(isOwn).map((check) => check.status), ["SKIPPED"]);
      else judge(t, checks);
    });
  }
  await suite;
}

function judge(t: TestContext, checks: Check[]) {
  const having = (...statuses: Check["status"][]) =>
    checks
      .filter((check) => statuses.includes(check.status))
      .map((check) => `${check.status} ${check.id}: ${check.errorMessage ?? check.description}`);
  having("WARNING", "SKIPPED").forEach((line) => t.diagnostic(line));
  assert.deepEqual(having("FAILURE"), []);
  assert.notEqual(checks.length, 0, "the scenario records its checks");
  if (!checks.some((check) => check.status === "SUCCESS" && isOwn(check))) {
    assert.deepEqual(having("WARNING", "SKIPPED"), [], "the scenario could run");
    t.diagnostic("NOTHING CHECKED: none of the scenario's own checks failed, and none succeeded");
  }
}
