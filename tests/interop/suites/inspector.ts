// The MCP Inspector's command line against the notes example.

import assert from "node:assert/strict";
import { describe, test, type TestContext } from "node:test";

import { ERAS, example, run } from "../harness/programs.ts";
import { scratchFolder } from "../harness/scratch.ts";

for (const era of ERAS) {
  const inspect = async (t: TestContext, method: string, ...args: string[]) => {
    const options = ["--protocol-era", era, "--method", method, ...args];
    // The Inspector keeps its settings in the home folder.
    return JSON.parse(
      await run(["mcp-inspector", "--cli", ...example("notes"), ...options], { HOME: scratchFolder() }),
    );
  };

  describe(`inspector, ${era}`, () => {
    test("lists tools, and its strict check accepts their schemas", async (t) => {
      const { tools } = await inspect(t, "tools/list", "--strict");
      assert.deepEqual(tools.map((tool: { name: string }) => tool.name).sort(), [
        "save_note",
        "search_notes",
      ]);
    });

    test("calls a tool", async (t) => {
      const result = await inspect(
        t,
        "tools/call",
        "--tool-name",
        "search_notes",
        "--tool-arg",
        "query=Save",
      );
      const hits = [{ title: "welcome", line: "Save a note with the save_note tool." }];
      assert.deepEqual(result.structuredContent, era === "modern" ? hits : { result: hits });
    });

    test("reads a resource", async (t) => {
      const { contents } = await inspect(t, "resources/read", "--uri", "notes://titles");
      assert.equal(contents[0].text, '["welcome"]');
    });
  });
}
