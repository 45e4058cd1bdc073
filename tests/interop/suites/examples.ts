// Each example of the SDK, used through the official TypeScript clients.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { CLIENTS, eventually, textOf } from "../harness/clients.ts";
import { ANY_PORT, example, serve } from "../harness/programs.ts";

for (const { name, era, connect } of CLIENTS) {
  describe(`examples, ${name}`, () => {
    test("words counts words", async (t) => {
      const { call } = await connect(t, example("words"));
      assert.equal(textOf(await call("count_words", { text: "a few short words" })), "4");
      assert.equal(textOf(await call("count_words", { text: "a few short words", min_length: 4 })), "2");
    });

    test("notes saves, announces, finds, reads and summarises a note", async (t) => {
      const { client, call, watch, heard } = await connect(t, example("notes"));
      const uri = "notes://note/shopping";
      await client.listTools();
      await watch(uri);
      assert.equal(
        textOf(await call("save_note", { title: "shopping", text: "tea\nrye bread" })),
        `Saved as ${uri}`,
      );
      await eventually("the note is announced", () => heard.some(({ params }) => params?.uri === uri));
      assert.equal((await call("save_note", { title: "no spaces", text: "" })).isError, true);

      const hits = [{ title: "shopping", line: "rye bread" }];
      const { structuredContent } = await call("search_notes", { query: "rye" });
      assert.deepEqual(structuredContent, era === "modern" ? hits : { result: hits });
      const { contents } = await client.readResource({ uri });
      assert.deepEqual(contents, [{ uri, mimeType: "text/markdown", text: "tea\nrye bread" }]);

      const ref = { type: "ref/prompt", name: "summarise" } as const;
      const { completion } = await client.complete({ ref, argument: { name: "title", value: "sh" } });
      assert.deepEqual(completion.values, ["shopping"]);
      const { messages } = await client.getPrompt({
        name: ref.name,
        arguments: { title: "shopping", length: "detailed" },
      });
      assert.deepEqual(messages[0].content, {
        type: "text",
        text: "Summarise this note in detail:\n\ntea\nrye bread",
      });
    });

    test("confirm deletes only when the user agrees", async (t) => {
      const asked: string[] = [];
      const { call } = await connect(t, example("confirm"), (message) =>
        asked.push(message) === 1
          ? { action: "decline" }
          : { action: "accept", content: { confirmed: true } },
      );
      assert.equal(textOf(await call("empty_bin")), "The user did not agree, so nothing was deleted.");
      assert.equal(textOf(await call("empty_bin")), "Deleted 2 files.");
      assert.deepEqual(asked, ["Delete draft.txt, old.log?", "Delete draft.txt, old.log?"]);
    });

    test("axum serves MCP beside its own route", async (t) => {
      const url = await serve(t, example("axum", ANY_PORT));
      assert.equal(await (await fetch(new URL("/health", url))).text(), "ok");
      const { call } = await connect(t, url);
      assert.match(textOf(await call("user_agent")), /node/);
    });
  });
}
