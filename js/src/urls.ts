// The addresses under an agent's URL. They are joined as text, because the URL may be relative.
// Each keeps the URL's query, from which a proxy in front may take its key.

function split(url: string): { origin: string; path: string; query: string } {
  const [, origin = "", path, query = ""] = /^((?:[a-z][a-z\d+.-]*:)?\/\/[^/?#]*)?([^?#]*)(?:\?([^#]*))?/i.exec(url)!;
  return { origin, path, query };
}

function join(address: string, pairs: string[]): string {
  const query = pairs.filter(Boolean).join("&");
  return query ? `${address}?${query}` : address;
}

export function threadUrl(url: string, request: "connect" | "cancel"): string {
  const { origin, path, query } = split(url);
  return join(`${origin}${path.replace(/\/$/, "")}/${request}`, [query]);
}

/** A path on the agent's own origin. With `after`, it asks for the events after that many. */
export function runUrl(url: string, path: string, after?: number): string {
  const { origin, query } = split(url);
  const pairs = query.split("&").filter((pair) => pair.split("=")[0] !== "after");
  return join(origin + path, after === undefined ? pairs : [...pairs, `after=${after}`]);
}

/** The path of a resumable run. One that would take credentials to another origin is ignored. */
export function locationOf(url: string, response: Response): string | undefined {
  const { origin } = split(url);
  const location = response.headers.get("Agui-Run-Location") ?? "";
  const path = location.startsWith(origin) ? location.slice(origin.length) : location;
  // URL parsers read a backslash as a slash, and skip tabs.
  return /^\/(?!\/)[^\s\\?#]*$/.test(path) ? path : undefined;
}
