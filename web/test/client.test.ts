import * as fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { RilletClient, type RunEvent } from "../src/client/index.ts";
import {
  collectEvents,
  createMessageEvent,
  createStartEvent,
  doneEvent,
  encodeEvents,
  respondAndEnd,
  respondAndReset,
  respondAndStall,
  respondWithJson,
  startServer,
} from "./scriptedServer.ts";

const RECONNECT = 'data: {"type":"done","reason":"reconnect"}\n\n';
const chatRequest = { message: "hello" };

const edgeCaseStrings = fc.constantFrom(
  "\n\n",
  "\r",
  "data: ",
  "你好",
  "👩‍🔬",
  "\u2028",
  "\ufeff",
  ": ping",
);
const deltaArrays = fc.array(fc.oneof(fc.string({ unit: "binary" }), edgeCaseStrings), {
  maxLength: 12,
});
const chunkSizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });

function createChunkedResponse(bytes: Uint8Array, chunkSizes: number[]) {
  let [offset, chunkIndex] = [0, 0];
  const pull = (stream: ReadableStreamDefaultController) =>
    offset < bytes.length
      ? stream.enqueue(
          bytes.slice(offset, (offset += chunkSizes[chunkIndex++ % chunkSizes.length]!)),
        )
      : stream.close();
  return new Response(new ReadableStream({ pull }));
}

test("chat yields the same events for any chunk boundaries", async () => {
  const property = fc.asyncProperty(deltaArrays, chunkSizes, async (deltas, chunkSizes) => {
    const events = [createStartEvent(), ...deltas.map(createMessageEvent), doneEvent];
    const bytes = Buffer.from(encodeEvents(events).replaceAll("}\n\n", "}\n\n: ping\n\n"));
    const client = new RilletClient({
      fetch: async () => createChunkedResponse(bytes, chunkSizes),
    });
    expect(await collectEvents(client.chat(chatRequest))).toEqual(events);
  });
  await fc.assert(property, { seed: 1, numRuns: 200, examples: [[["é你👩‍🔬"], [1]]] });
});

test("truncation at any byte neither drops nor duplicates events", async () => {
  const cutOffsets = fc.array(fc.nat(300), { maxLength: 4 });
  const property = fc.asyncProperty(
    deltaArrays,
    chunkSizes,
    cutOffsets,
    async (deltas, chunkSizes, cutOffsets) => {
      const events = [createStartEvent(), ...deltas.map(createMessageEvent), doneEvent];
      const remainingOffsets = [...cutOffsets];
      const fetch: typeof globalThis.fetch = async (_, init) => {
        const nextId = Number(new Headers(init?.headers).get("Last-Event-ID") ?? -1) + 1;
        return createChunkedResponse(
          Buffer.from(encodeEvents(events.slice(nextId), nextId)).subarray(
            0,
            remainingOffsets.shift(),
          ),
          chunkSizes,
        );
      };
      expect(
        await collectEvents(new RilletClient({ fetch, retryMs: 0 }).chat(chatRequest)),
      ).toEqual(events);
    },
  );
  await fc.assert(property, { seed: 2, numRuns: 150 });
});

test.each([
  ["ends without done", respondAndEnd, "", true],
  ["is reset", respondAndReset, 'id: 2\ndata: {"type":"mess', true],
  ["misses its heartbeats", respondAndStall, "", true],
  ["requests a reconnect", respondAndEnd, RECONNECT, false],
])(
  "a stream that %s resumes from its last event id",
  async (_, handler, tail, expectDisconnect) => {
    const heartbeatSeconds = handler === respondAndStall ? 0.01 : 60;
    const handlers = [
      handler(encodeEvents([createStartEvent(), createMessageEvent("a")]) + tail),
      respondAndEnd(encodeEvents([createMessageEvent("b"), doneEvent], 2)),
    ];
    const { client, requests } = await startServer(handlers, { heartbeatSeconds });
    const connectionStates: boolean[] = [];

    const events = await collectEvents(
      client.chat(chatRequest, { onLink: (connected) => connectionStates.push(connected) }),
    );

    expect(events).toEqual([
      createStartEvent(),
      createMessageEvent("a"),
      createMessageEvent("b"),
      doneEvent,
    ]);
    expect(requests[1]).toMatchObject({
      url: "/api/threads/t/runs/r/events",
      headers: { "last-event-id": "1" },
    });
    expect(connectionStates).toEqual(expectDisconnect ? [false, true] : []);
  },
);

test("heartbeats reset the idle timeout", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>();
  const writer = writable.getWriter();
  const fetch = vi.fn(async () => new Response(readable));
  const events = collectEvents(new RilletClient({ fetch, heartbeatSeconds: 10 }).chat(chatRequest));

  await writer.write(Buffer.from(encodeEvents([createStartEvent()])));
  for (let heartbeatCount = 0; heartbeatCount < 14; heartbeatCount++) {
    await vi.advanceTimersByTimeAsync(10_000);
    await writer.write(Buffer.from(": ping\n\n"));
  }
  await writer.write(Buffer.from(encodeEvents([doneEvent], 1)));

  expect(await events).toEqual([createStartEvent(), doneEvent]);
  expect(fetch).toHaveBeenCalledOnce();
});

test("a POST that fails before start is retried with the same idempotency key", async () => {
  const throttled = respondWithJson(429, { Message: "Rate Exceeded." });
  const { client, requests } = await startServer([
    respondAndReset(": ping\n\n"),
    throttled,
    respondAndEnd(encodeEvents([createStartEvent(), doneEvent])),
  ]);

  await collectEvents(client.chat(chatRequest));

  const sentRequests = requests.map(({ method, headers, body }) => [
    method,
    headers["idempotency-key"],
    body,
  ]);
  expect(sentRequests).toEqual(
    Array(3).fill(["POST", expect.stringMatching(/.{32}/), '{"message":"hello"}']),
  );
  expect(new Set(sentRequests.map(String)).size).toBe(1);
});

test("retries are limited before start and unlimited after it", async () => {
  const createFailures = (count: number) => Array(count).fill(respondWithJson(502, {}));
  const { client } = await startServer([
    ...createFailures(5),
    respondAndEnd(encodeEvents([createStartEvent()])),
    ...createFailures(9),
    respondAndEnd(encodeEvents([doneEvent], 1)),
  ]);

  await expect(collectEvents(client.chat(chatRequest))).rejects.toMatchObject({
    code: "unavailable",
  });
  expect(await collectEvents(client.chat(chatRequest))).toEqual([createStartEvent(), doneEvent]);
});

test("a rate limit error is not retried and sets retryAt", async () => {
  const rateLimited = respondWithJson(
    429,
    { code: "rate_limited", detail: "Slow down." },
    { "Retry-After": "30" },
  );
  const { client } = await startServer([rateLimited]);
  vi.setSystemTime(1_000_000);
  onTestFinished(() => void vi.useRealTimers());
  await expect(collectEvents(client.chat(chatRequest))).rejects.toMatchObject({
    code: "rate_limited",
    message: "Slow down.",
    retryAt: 1_030_000,
  });
});

test.each([404, 410])("status %i on resume rejects the stream", async (status) => {
  const { client } = await startServer([
    respondAndEnd(encodeEvents([createStartEvent()])),
    respondWithJson(status, { code: "gone" }),
  ]);
  await expect(collectEvents(client.chat(chatRequest))).rejects.toMatchObject({ status });
});

test("a 401 renews the token once", async () => {
  const unauthorized = respondWithJson(401, { code: "unauthorized" });
  const token = (renew: boolean) => (renew ? "new" : "old");
  const { client, requests } = await startServer(
    [unauthorized, respondWithJson(200, { user: "a" }), unauthorized, unauthorized],
    { token },
  );

  expect(await client.me()).toEqual({ user: "a" });
  await expect(client.me()).rejects.toMatchObject({ code: "unauthorized" });
  expect(requests.map(({ headers }) => headers.authorization)).toEqual([
    "Bearer old",
    "Bearer new",
    "Bearer old",
    "Bearer new",
  ]);
});

test("a truncated extraction rejects with cut_off", async () => {
  const { client } = await startServer([
    respondAndEnd(encodeEvents([createStartEvent(), { type: "partial", data: { a: 1 } }])),
  ]);
  await expect(collectEvents(client.extract({ input: "x" }))).rejects.toMatchObject({
    code: "cut_off",
  });
});

test("an abort ends the stream without another request", async () => {
  const { client, requests } = await startServer([
    respondAndStall(encodeEvents([createStartEvent(), createMessageEvent("a")])),
  ]);
  const abortController = new AbortController();
  const receivedEvents: RunEvent[] = [];
  const consumeStream = async () => {
    for await (const event of client.chat(chatRequest, { signal: abortController.signal })) {
      receivedEvents.push(event);
      abortController.abort();
    }
  };

  await expect(consumeStream()).rejects.toMatchObject({ name: "AbortError" });
  expect([receivedEvents, requests.length]).toEqual([[createStartEvent()], 1]);
});

test("thread ids and cursors are URL-encoded", async () => {
  const { client, requests } = await startServer([respondWithJson(200, {})]);
  await client.audit("a/b?#", "x&y=+");
  expect(requests[0]?.url).toBe("/api/threads/a%2Fb%3F%23/audit?cursor=x%26y%3D%2B");
});
