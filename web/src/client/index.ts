export { RilletClient, type ChatRequest, type RunOptions } from "./client.ts";
export type { ClientOptions, StreamOptions } from "./connection.ts";
export { isExactNumber, parseJson } from "./json.ts";
export { Problem } from "./problem.ts";
export * from "./turns.ts";
export type * from "./types.ts";
