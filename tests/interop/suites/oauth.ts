// From 401 to a tool call on `mcpwire demo`, with oidc-provider as the authorization server.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import path from "node:path";
import { createInterface } from "node:readline";
import { test, type TestContext } from "node:test";
import { setTimeout } from "node:timers/promises";

import * as official from "@modelcontextprotocol/client";

import { textOf } from "../harness/clients.ts";
import { freeAddress, MACHINE, SCOPE, SIGNER, signIn, startIssuer } from "../harness/issuer.ts";
import { conformanceClient, ERAS, mcpwire, run, serve } from "../harness/programs.ts";
import { scratchFolder } from "../harness/scratch.ts";

for (const era of ERAS) {
  test(`the official client signs in and calls a tool, ${era}`, async (t) => {
    const { url, issuer } = await protectedDemo(t);
    const user = new User();
    const transport = () => new official.StreamableHTTPClientTransport(new URL(url), { authProvider: user });
    const versionNegotiation = { mode: era === "modern" ? "auto" : "legacy" } as const;
    const client = () => new official.Client({ name: "interop", version: "1.0.0" }, { versionNegotiation });

    const refused = transport();
    await assert.rejects(client().connect(refused));
    assert.ok(user.page, "the 401 leads to a sign-in page");
    await refused.finishAuth((await signIn(user.page)).searchParams);

    const admitted = client();
    t.after(() => admitted.close());
    await admitted.connect(transport());
    assert.equal(admitted.getProtocolEra(), era);
    assert.equal(textOf(await admitted.callTool({ name: "add", arguments: { a: 2, b: 3 } })), "5");
    assert.deepEqual(issuer.grants, ["authorization_code"]);
  });
}

test("mcpwire login serves later calls, their refreshes and the gateway, until logout", async (t) => {
  const { url, issuer, folder, env, add } = await protectedDemo(t);
  const hint = { stderr: new RegExp(`run mcpwire login --url ${url}`) };
  await assert.rejects(add(), hint);

  issuer.lifetime = 4;
  await login(t, url, env);
  assert.equal(await add(), "5");

  await setTimeout(4_000);
  issuer.lifetime = 600;
  const before = issuer.grants.length;
  // The issuer ends the whole grant if a refresh token comes twice.
  assert.deepEqual(await Promise.all([add(), add(), add()]), ["5", "5", "5"]);
  assert.deepEqual(issuer.grants.slice(before), ["refresh_token"]);

  const config = path.join(folder, "mcp.json");
  writeFileSync(config, JSON.stringify({ mcpServers: { demo: { url } } }));
  const gateway = mcpwire("gateway", "--config", config);
  assert.equal((await run(mcpwire("call", "demo__add", "a=2", "b=3", "--", ...gateway), env)).trim(), "5");

  await run(mcpwire("logout", "--url", url), env);
  await assert.rejects(add(), hint);
});

test("mcpwire login takes client credentials", async (t) => {
  const { url, issuer, env, add } = await protectedDemo(t);
  const login = mcpwire("login", "--url", url, "--client-credentials", "--client-id", MACHINE.id);
  const withSecret = { ...env, MCPWIRE_CLIENT_SECRET: MACHINE.secret };
  await assert.rejects(run(login, withSecret), { stderr: /needs --issuer/ });
  await run([...login, "--issuer", issuer.url], withSecret);
  assert.equal(await add(), "5");
  assert.deepEqual(issuer.grants, ["client_credentials"]);
});

test("the library proves a client with an RSA key", async (t) => {
  const { url, issuer } = await protectedDemo(t);
  const pem = SIGNER.privateKey.export({ format: "pem", type: "pkcs8" });
  const context = { name: "client-credentials", client_id: SIGNER.id, private_key_pem: pem };
  await run([...conformanceClient(), url], { MCP_CONFORMANCE_CONTEXT: JSON.stringify(context) });
  assert.deepEqual(issuer.grants, ["client_credentials"]);
});

async function protectedDemo(t: TestContext) {
  const address = await freeAddress();
  const url = `http://${address}/mcp`;
  const issuer = await startIssuer(t, url);
  const auth = ["--auth", "oauth", "--issuer", issuer.url, "--resource", url, "--advertise-scope", SCOPE];
  await serve(t, mcpwire("demo", "--http", address, ...auth));
  const folder = scratchFolder();
  const env = { MCPWIRE_TOKENS: path.join(folder, "tokens.json") };
  const add = async () => (await run(mcpwire("call", "add", "a=2", "b=3", "--url", url), env)).trim();
  return { url, issuer, folder, env, add };
}

/** Runs `mcpwire login`, and plays the browser at the address that it prints. */
async function login(t: TestContext, url: string, env: NodeJS.ProcessEnv) {
  const [program, ...args] = mcpwire("login", "--url", url, "--no-browser");
  const child = spawn(program, args, { env: { ...process.env, ...env }, stdio: ["ignore", "ignore", "pipe"] });
  t.after(() => child.kill());
  const closed = once(child, "close");
  const log: string[] = [];
  for await (const line of createInterface({ input: child.stderr })) {
    log.push(line);
    if (line.startsWith("http://")) assert.ok((await fetch(await signIn(new URL(line)))).ok);
  }
  assert.deepEqual(await closed, [0, null], log.join("\n"));
}

/** What the official client keeps for its user. */
class User implements official.OAuthClientProvider {
  redirectUrl = "http://127.0.0.1/callback";
  clientMetadata = { redirect_uris: [this.redirectUrl], token_endpoint_auth_method: "none" };
  page?: URL;
  #client?: official.StoredOAuthClientInformation;
  #tokens?: official.StoredOAuthTokens;
  #discovery?: official.OAuthDiscoveryState;
  #verifier = "";

  clientInformation = () => this.#client;
  saveClientInformation = (client: official.StoredOAuthClientInformation) => void (this.#client = client);
  tokens = () => this.#tokens;
  saveTokens = (tokens: official.StoredOAuthTokens) => void (this.#tokens = tokens);
  discoveryState = () => this.#discovery;
  saveDiscoveryState = (state: official.OAuthDiscoveryState) => void (this.#discovery = state);
  codeVerifier = () => this.#verifier;
  saveCodeVerifier = (verifier: string) => void (this.#verifier = verifier);
  redirectToAuthorization = (page: URL) => void (this.page = page);
}
