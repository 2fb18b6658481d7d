/** An HTTP server that runs one scripted handler per request. */

import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { RilletClient, type ClientOptions, type RunEvent } from "../src/client/index.ts";

export type ResponseHandler = (response: ServerResponse) => unknown;
type RecordedRequest = Pick<IncomingMessage, "method" | "url" | "headers"> & { body: string };

export const createStartEvent = (run_id = "r"): RunEvent => ({
  type: "start",
  thread_id: "t",
  run_id,
});
export const createMessageEvent = (delta: string): RunEvent => ({ type: "message", delta });
export const doneEvent: RunEvent = { type: "done", reason: "completed" };

export const encodeEvents = (events: object[], firstId = 0) =>
  events
    .map((event, index) => `id: ${firstId + index}\ndata: ${JSON.stringify(event)}\n\n`)
    .join("");

export const respondAndEnd =
  (body: string): ResponseHandler =>
  (response) =>
    response.end(body);
export const respondAndStall =
  (body: string): ResponseHandler =>
  (response) =>
    response.write(body);
export const respondAndReset =
  (body: string): ResponseHandler =>
  (response) =>
    response.write(body, () => response.destroy());
export const respondWithJson =
  (status: number, body: object, headers = {}): ResponseHandler =>
  (response) =>
    response.writeHead(status, headers).end(JSON.stringify(body));

export async function startServer(handlers: ResponseHandler[], options: ClientOptions = {}) {
  const requests: RecordedRequest[] = [];
  const server = createServer(async (request, response) => {
    const { method, url, headers } = request;
    requests.push({ method, url, headers, body: await text(request) });
    (handlers.shift() ?? respondWithJson(418, { code: "unscripted" }))(response);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const baseUrl = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { client: new RilletClient({ baseUrl, retryMs: 2, ...options }), requests };
}

export async function collectEvents<T>(items: AsyncIterable<T>): Promise<T[]> {
  const collected = [];
  for await (const item of items) collected.push(item);
  return collected;
}
