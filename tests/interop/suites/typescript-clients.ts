// The official TypeScript clients against `mcpwire demo` and conformance-server.

import assert from "node:assert/strict";
import { describe, test, type TestContext } from "node:test";

import { CLIENTS, eventually, textOf } from "../harness/clients.ts";
import { conformanceServer, mcpwire, reach, TRANSPORTS } from "../harness/programs.ts";

for (const { name, era, connect } of CLIENTS) {
  for (const transport of TRANSPORTS) {
    const fixtures = async (t: TestContext, elicit?: Parameters<typeof connect>[2]) =>
      connect(t, await reach(t, conformanceServer(), transport), elicit);

    describe(`${name}, ${transport}`, () => {
      test("lists and calls the demo's tools", async (t) => {
        const { client, call } = await connect(t, await reach(t, mcpwire("demo"), transport));
        assert.equal(client.getServerVersion()?.name, "mcpwire-demo");
        assert.deepEqual((await client.listTools()).tools.map((tool) => tool.name).sort(), [
          "add",
          "echo",
          "sleep",
        ]);
        for (const text of ['"quoted" \\ \n\u2028 é 🦀', "long ".repeat(100_000)]) {
          assert.equal(textOf(await call("echo", { text })), text);
        }
        assert.equal(textOf(await call("add", { a: Number.MAX_SAFE_INTEGER, b: 2 })), "9007199254740993");
        assert.equal(textOf(await call("sleep", { ms: 5 })), "Slept 5 ms");
        assert.equal((await call("add", { a: 1, b: "two" })).isError, true);
        await assert.rejects(call("subtract"), { code: -32602 });
      });

      test("hears progress", async (t) => {
        const { call } = await fixtures(t);
        const updates: string[] = [];
        await call(
          "test_tool_with_progress",
          {},
          { onprogress: (one) => updates.push(`${one.progress}/${one.total}`) },
        );
        assert.deepEqual(updates, ["0/100", "50/100", "100/100"]);
      });

      test("cancels a call, which stops its handler", async (t) => {
        const { call } = await fixtures(t);
        const stop = new AbortController();
        await assert.rejects(
          call("wait_for_cancellation", {}, { signal: stop.signal, onprogress: () => stop.abort() }),
        );
        await eventually("the handler stops", async () => textOf(await call("count_cancellations")) === "1");
      });

      test("lists and reads resources", async (t) => {
        const { client } = await fixtures(t);
        assert.ok((await client.listResources()).resources.some(({ uri }) => uri === "test://static-binary"));
        const [image] = (await client.readResource({ uri: "test://static-binary" })).contents;
        assert.equal("blob" in image && Buffer.from(image.blob, "base64").toString("ascii", 1, 4), "PNG");
        const [{ uriTemplate }] = (await client.listResourceTemplates()).resourceTemplates;
        const [data] = (await client.readResource({ uri: uriTemplate.replace("{id}", "a%20b") })).contents;
        assert.equal("text" in data && JSON.parse(data.text).id, "a b");
        // Client 2 reports the legacy code as the modern one.
        const missing = { code: name.startsWith("client 2") ? -32602 : -32002, data: { uri: "test://none" } };
        await assert.rejects(client.readResource(missing.data), missing);
      });

      test("lists, completes and gets prompts", async (t) => {
        const { client } = await fixtures(t);
        const name = "test_prompt_with_arguments";
        const listed = (await client.listPrompts()).prompts.find((prompt) => prompt.name === name);
        assert.deepEqual(
          listed?.arguments?.map((argument) => argument.name),
          ["arg1", "arg2"],
        );
        const typed = { name: "arg1", value: "pari" };
        const { completion } = await client.complete({ ref: { type: "ref/prompt", name }, argument: typed });
        assert.deepEqual(completion.values, ["paris"]);
        const { messages } = await client.getPrompt({ name, arguments: { arg1: "a", arg2: "b" } });
        const text = "Prompt with arguments: arg1='a', arg2='b'";
        assert.deepEqual(messages, [{ role: "user", content: { type: "text", text } }]);
      });

      test("hears of the changes that it subscribed to", async (t) => {
        const { call, watch, heard } = await fixtures(t);
        const uri = "test://watched-resource";
        await watch(uri);
        // A legacy client opens its GET stream in the background, and misses what changes before that.
        await eventually("the list of tools changes", async () => {
          await call("test_trigger_tool_change");
          return heard.some(({ method }) => method === "notifications/tools/list_changed");
        });
        await call("update_watched_resource");
        await eventually("the resource is updated", () =>
          heard.some(
            ({ method, params }) => method === "notifications/resources/updated" && params?.uri === uri,
          ),
        );
      });

      test("accepts a structured array by its listed schema", async (t) => {
        const { client, call } = await fixtures(t);
        const listed = (await client.listTools()).tools.find((tool) => tool.name === "structured_array");
        assert.equal(listed?.outputSchema?.type, era === "modern" ? "array" : "object");
        const points = [
          { x: 1, y: 2 },
          { x: 3, y: 4 },
        ];
        const { structuredContent } = await call("structured_array");
        assert.deepEqual(structuredContent, era === "modern" ? points : { result: points });
      });

      test("answers two rounds of elicitation", async (t) => {
        const asked: string[] = [];
        const { call } = await fixtures(t, (message) => {
          const content: Record<string, string> =
            asked.push(message) === 1 ? { name: "Ada" } : { color: "green" };
          return { action: "accept", content };
        });
        assert.equal(textOf(await call("test_input_required_result_multi_round")), "Ada likes green");
        assert.deepEqual(asked, ["Step 1: What is your name?", "Step 2: What is your favorite color?"]);
      });

      test("sends an argument that is repeated in a header", async (t) => {
        const { client, call } = await fixtures(t);
        await client.listTools();
        for (const region of ["eu-west", " Zürich "]) {
          assert.equal(textOf(await call("test_custom_headers", { region })), region);
        }
      });
    });
  }
}
