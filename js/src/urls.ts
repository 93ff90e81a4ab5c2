// The addresses under an agent's URL. They are joined as text, because the URL may be relative.
// Each keeps the URL's query, from which a proxy in front may take its key.

/** `base` is all before the query, with no slash at its end. */
function split(url: string): { base: string; query: string } {
  const [, base, query = ""] = /^([^?#]*?)\/?(?:\?([^#]*))?(?:#|$)/.exec(url)!;
  return { base, query };
}

function join(address: string, pairs: string[]): string {
  const query = pairs.filter(Boolean).join("&");
  return query ? `${address}?${query}` : address;
}

export function threadUrl(url: string, path: string, pair = ""): string {
  const { base, query } = split(url);
  return join(`${base}/${path}`, [query, pair]);
}

/** With `after`, it asks for the events after that many. */
export function runUrl(url: string, location: string, after?: number): string {
  const { base, query } = split(url);
  const pairs = query.split("&").filter((pair) => pair.split("=")[0] !== "after");
  return join(base + location, after === undefined ? pairs : [...pairs, `after=${after}`]);
}

/**
 * Where a resumable run is, below the agent's URL. The rest of the header is ignored: the gateway
 * cannot know of a prefix that a proxy removes, and another origin must not get the credentials.
 */
export function locationOf(response: Response): string | undefined {
  return /\/agui-runs\/[\w-]+$/.exec(response.headers.get("Agui-Run-Location") ?? "")?.[0];
}
