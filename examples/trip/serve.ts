import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

type Reply = [status: number, body: unknown];
/** One handler for each HTTP method. `id` is the request's path. */
export type Routes<Body> = Record<string, (request: { id: string; body: Body }) => Reply | Promise<Reply>>;

export interface Server {
  url: string;
  close(): void;
}

/** Serves JSON on a free loopback port. */
export async function serve<Body>(routes: Routes<Body>): Promise<Server> {
  const server = createServer(async (request, response) => {
    try {
      const body: Body = JSON.parse((await text(request)) || "{}");
      const reply = await routes[request.method ?? ""]?.({ id: request.url?.slice(1) ?? "", body });
      const [status, result] = reply ?? [405, "No such method"];
      response.writeHead(status).end(JSON.stringify(result));
    } catch (error) {
      response.writeHead(500).end(String(error));
    }
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () => server.close().closeAllConnections(),
  };
}
