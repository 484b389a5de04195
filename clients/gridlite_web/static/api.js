// The token is kept in localStorage and sent as a header. A cookie would also go to any other
// user's server on the same machine, as cookies take no notice of ports.

const TOKEN_KEY = `gridlite.token${location.pathname}`;

export class ApiError extends Error {
  constructor({ code, message, hint }) {
    super(message);
    this.code = code;
    this.hint = hint;
  }

  /** Whether trying again later may help. */
  get isPassing() {
    return ["no_server", "unavailable", "connection_lost", "busy", "too_many_requests"].includes(
      this.code,
    );
  }
}

export function hasToken() {
  return Boolean(localStorage.getItem(TOKEN_KEY));
}

export function keepToken(token) {
  if (token) localStorage.setItem(TOKEN_KEY, token);
  else localStorage.removeItem(TOKEN_KEY);
}

export async function logIn(secret) {
  keepToken((await send("POST", "login", { secret })).token);
}

export function get(path, query = {}) {
  const parameters = new URLSearchParams();
  for (const [name, given] of Object.entries(query)) {
    for (const value of [given].flat()) if (value || value === 0) parameters.append(name, value);
  }
  return send("GET", `${path}?${parameters}`);
}

/** Every page of a list that is seldom long. */
export async function getAll(path, name, query = {}) {
  const items = [];
  let cursor = null;
  do {
    const page = await get(path, { ...query, cursor, limit: 1000 });
    items.push(...page[name]);
    cursor = page.next;
  } while (cursor);
  return items;
}

export async function send(method, path, body, moreHeaders = {}) {
  const token = localStorage.getItem(TOKEN_KEY);
  const headers = { "X-Requested-With": "gridlite", ...moreHeaders };
  if (token) headers.Authorization = `Bearer ${token}`;
  if (body) headers["Content-Type"] = "application/json";
  let response;
  let content;
  try {
    const options = { method, headers, body: body && JSON.stringify(body), redirect: "manual" };
    response = await fetch(`api/v1/${path}`, options);
    content = await response.json();
  } catch {
    // Only a sign-on proxy answers so.
    const wantsLogin = response?.type === "opaqueredirect" || response?.status === 401;
    const code = wantsLogin ? "sign_on" : "no_server";
    throw new ApiError({ code, message: "the web server does not answer", hint: "" });
  }
  if (!response.ok) throw new ApiError(content.error ?? { code: "no_server" });
  return content;
}
