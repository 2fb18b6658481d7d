import { createParser } from "eventsource-parser";
import { parseJson } from "./json.ts";
import { Problem } from "./problem.ts";
import type { RunEvent } from "./types.ts";

export interface StreamEvent {
  id?: string;
  event: RunEvent | { type: "done"; reason: "reconnect" };
}

/**
 * Parses the server-sent events of `body`, for any chunk boundaries, and discards a truncated last
 * event. Throws if the connection fails or receives no bytes for `idleTimeoutMs`.
 */
export async function* parseEventStream(
  body: ReadableStream<Uint8Array>,
  idleTimeoutMs: number,
): AsyncGenerator<StreamEvent> {
  const parsedEvents: StreamEvent[] = [];
  const parser = createParser({
    onEvent: ({ id, data }) =>
      parsedEvents.push({ id, event: parseJson<StreamEvent["event"]>(data) }),
  });
  const decoder = new TextDecoder();
  const reader = body.getReader();
  try {
    for (;;) {
      const { done, value } = await withTimeout(idleTimeoutMs, reader.read());
      if (done) return;
      parser.feed(decoder.decode(value, { stream: true }));
      yield* parsedEvents.splice(0);
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

/** Rejects with the `unreachable` problem if `promise` rejects or exceeds `timeoutMs`. */
export function withTimeout<T>(timeoutMs: number, promise: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const rejectUnreachable = () => reject(Problem.createUnreachable());
    const timer = setTimeout(rejectUnreachable, timeoutMs);
    promise.then(resolve, rejectUnreachable).finally(() => clearTimeout(timer));
  });
}
