// Requests to the server. Addresses are relative, so the page also works under a proxy's prefix.

export class Unauthorized extends Error {}

const BUSY_TRIES = 5;
// A random key keeps this browser on one side of a canary.
const caller = localStorage.caller ??= crypto.getRandomValues(new Uint32Array(4)).join("-");

export async function request(path, options = {}) {
  const token = sessionStorage.getItem("token"), headers = {"X-Txst-Caller": caller, ...token && {Authorization: `Bearer ${token}`}};
  for (let tries = 1; ; tries++) {
    const reply = await fetch(path, {...options, headers}).catch(error => {
      throw error.name == "AbortError" ? error : new Error("The server cannot be reached. Try again in a moment.");
    });
    if (reply.ok) return reply;
    if (reply.status == 429 && tries < BUSY_TRIES) {
      await new Promise(resume => setTimeout(resume, 1000));
      continue;
    }
    if (reply.status == 401) throw new Unauthorized(token ? "That token is not right." : "");
    const body = await reply.json().catch(() => ({}));
    throw new Error(body.error ?? `The server answered ${reply.status}.`);
  }
}

export const json = async path => (await request(path)).json();
