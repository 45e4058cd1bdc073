// A real authorization server on loopback, and a person who signs in at it.

import assert from "node:assert/strict";
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import type { TestContext } from "node:test";
import Provider, { errors } from "oidc-provider";

export const SCOPE = "mcp";
export const MACHINE = { id: "machine", secret: "a secret: with + odd % characters" };
export const SIGNER = { id: "signer", ...generateKeyPairSync("rsa", { modulusLength: 2048 }) };

export interface Issuer {
  url: string;
  /** The grant type of each token that it has given out. */
  grants: string[];
  /** How many seconds the next access tokens last. */
  lifetime: number;
}

/** Starts oidc-provider. It gives out JWTs for `resource` only, and rotates refresh tokens. */
export async function startIssuer(t: TestContext, resource: string): Promise<Issuer> {
  const server = createServer();
  const issuer: Issuer = { url: `http://${await listen(server)}`, grants: [], lifetime: 600 };
  t.after(() => server.close().closeAllConnections());
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  const provider = new Provider(issuer.url, {
    jwks: { keys: [key] },
    cookies: { keys: [randomUUID()] },
    scopes: ["openid", "offline_access", SCOPE],
    clients: [
      {
        client_id: MACHINE.id,
        client_secret: MACHINE.secret,
        grant_types: ["client_credentials"],
        response_types: [],
      },
      {
        client_id: SIGNER.id,
        token_endpoint_auth_method: "private_key_jwt",
        jwks: { keys: [SIGNER.publicKey.export({ format: "jwk" })] },
        grant_types: ["client_credentials"],
        response_types: [],
      },
    ],
    rotateRefreshToken: true,
    ttl: { AccessToken: () => issuer.lifetime },
    features: {
      clientCredentials: { enabled: true },
      registration: { enabled: true },
      revocation: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo(_, wanted) {
          if (wanted !== resource) throw new errors.InvalidTarget();
          return { scope: SCOPE, audience: resource, accessTokenFormat: "jwt" };
        },
      },
    },
  });
  provider.on("grant.success", (context) => issuer.grants.push(String(context.oidc.params?.grant_type)));
  server.on("request", provider.callback());
  return issuer;
}

/** A free address, for a server whose URL must be known before it starts. */
export async function freeAddress(): Promise<string> {
  const server = createServer();
  const address = await listen(server);
  await once(server.close(), "close");
  return address;
}

/** Signs in and consents, as a browser would. Returns the address that the issuer then sends it to. */
export async function signIn(page: URL): Promise<URL> {
  const cookies = new Map<string, string>();
  let next: { url: URL; form?: URLSearchParams } = { url: page };
  for (let step = 0; step < 20; step++) {
    if (next.url.origin !== page.origin) return next.url;
    const response: Response = await fetch(next.url, {
      method: next.form ? "POST" : "GET",
      body: next.form,
      headers: { cookie: [...cookies.values()].join("; ") },
      redirect: "manual",
    });
    for (const [pair] of response.headers.getSetCookie().map((cookie) => cookie.split(";"))) {
      cookies.set(pair.split("=")[0], pair);
    }
    const [location, html] = [response.headers.get("location"), await response.text()];
    if (location) {
      next = { url: new URL(location, next.url) };
    } else {
      const prompt = /name="prompt" value="(\w+)"/.exec(html)?.[1];
      assert.ok(prompt, html);
      next = { url: next.url, form: new URLSearchParams({ prompt, login: "user", password: "any" }) };
    }
  }
  assert.fail("the issuer never sent the browser back");
}

async function listen(server: Server): Promise<string> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}
