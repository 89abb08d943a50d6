// oidc-provider, behind a page where anyone can be anyone. It prints its issuer, then reads the client's callback.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

const { default: Provider } = await import(createRequire(`${process.argv[2]}/`).resolve("oidc-provider"));

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
// To a browser this is another site than Orchestra's 127.0.0.1.
const issuer = `http://localhost:${server.address().port}`;
console.log(`issuer ${issuer}`);
const [callback] = await once(createInterface(process.stdin), "line");

const people = new Map();
const provider = new Provider(issuer, {
  clients: [{ client_id: "orchestra", client_secret: "a dummy secret", redirect_uris: [callback] }],
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  pkce: { required: () => true },
  claims: { email: ["email", "email_verified"], profile: ["name", "preferred_username"] },
  // Its own pages load a font from the internet.
  features: { devInteractions: { enabled: false } },
  renderError: (context, error) => (context.body = error),
  findAccount: (_, accountId) => ({ accountId, claims: () => people.get(accountId) }),
});
const answer = provider.callback();

server.on("request", async (request, response) => {
  if (!request.url.startsWith("/interaction/")) return answer(request, response);
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end('<link rel="icon" href="data:,"><form method="post"><input name="claims" aria-label="Claims">');
  }
  const claims = JSON.parse(new URLSearchParams(await text(request)).get("claims"));
  if (!claims) return provider.interactionFinished(request, response, { error: "access_denied" });
  people.set(claims.sub, claims);
  const grant = new provider.Grant({ accountId: claims.sub, clientId: "orchestra" });
  grant.addOIDCScope("openid profile email");
  const result = { login: { accountId: claims.sub }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
});
console.log("ready");
