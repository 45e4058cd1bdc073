// Starts the README's server as a host would, from the config file that is the argument. `.ci/adopt` runs this.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { CLIENTS, textOf } from "./clients.ts";

const { command } = JSON.parse(readFileSync(process.argv[2], "utf8")).mcpServers.words;

for (const { name, connect } of CLIENTS) {
  test(`the README's server answers ${name}`, async (t) => {
    const { client, call } = await connect(t, [command]);
    assert.equal((await client.listTools()).tools[0].name, "count_words");
    assert.equal(textOf(await call("count_words", { text: "a few short words", min_length: 4 })), "2");
  });
}
