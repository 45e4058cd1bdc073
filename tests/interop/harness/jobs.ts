// Following a polled job.

import assert from "node:assert/strict";

import { eventually, type Session, textOf } from "./clients.ts";

/** What a polled tool says: the handle is taken from the words, as a model would take it. */
export async function start({ call }: Session, tool: string, args = {}): Promise<string> {
  const said = textOf(await call(tool, args));
  return /call job_status with job="(\w+)"/.exec(said)?.[1] ?? assert.fail(said);
}

/** The texts that `job_status` gives, once the first of them matches. */
export async function status({ call }: Session, job: string, awaited: RegExp): Promise<string[]> {
  let texts: string[] = [];
  await eventually(`the status matches ${awaited}`, async () => {
    const { content } = await call("job_status", { job });
    texts = content.map((block) => (block.type === "text" ? block.text : ""));
    return awaited.test(texts[0]);
  });
  return texts;
}
