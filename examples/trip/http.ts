export async function send(method: string, url: string, body?: object): Promise<unknown> {
  const response = await fetch(url, { method, body: JSON.stringify(body) });
  if (response.ok) return response.json();
  // The status tells the agent whether the call may have had an effect.
  throw Object.assign(new Error(await response.text()), { status: response.status });
}
