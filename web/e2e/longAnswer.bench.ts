/**
 * Measures the main-thread cost of a 20,000-token response for several Markdown structures.
 * Durations are thread CPU time from Chromium's trace, so machine load has little effect.
 */

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "./fixtures.ts";

const TOKENS = 20_000;
const readProjectFile = (path: string) =>
  readFileSync(join(import.meta.dirname, "../..", path), "utf8");
const essay = readProjectFile("layers/rillet/local/demo/essay.en.md");
const sentences = essay.match(/[A-Z][\w ,']{20,}\./g) ?? [];

const DOCUMENTS = {
  "mixed Markdown": ["", `${essay}\n\n`],
  "one code block": ["```python\n", readProjectFile("layers/rillet/events.py")],
  "one list": ["", sentences.map((sentence) => `- **Note:** ${sentence}\n`).join("")],
  "one table": [
    "| Kind | Note |\n|-|-|\n",
    sentences.map((sentence) => `| \`a\` | ${sentence} |\n`).join(""),
  ],
  "one paragraph": ["", `${sentences.join(" ")} `],
} as const;

interface TraceEvent {
  name: string;
  pid: number;
  tid: number;
  tdur?: number;
  args: { name?: string };
}

for (const [documentName, [prefix, body]] of Object.entries(DOCUMENTS)) {
  test(documentName, async ({ browser, chat, page, stack }) => {
    const tokens = prefix.padEnd(TOKENS * 4, body).match(/[^]{4}/g) ?? [];
    const chunks = tokens.map((content, index) => ({
      choices: [
        { index: 0, delta: { content }, finish_reason: index === TOKENS - 1 ? "stop" : null },
      ],
    }));
    await stack.queueReplies({ chunks, delay: 0.001 });
    await browser.startTracing(page, { categories: ["disabled-by-default-devtools.timeline"] });
    const startTime = Date.now();

    await chat.sendMessage("Go on at length");
    await page.locator("article footer").waitFor();

    const elapsedSeconds = (Date.now() - startTime) / 1000;
    const events: TraceEvent[] = JSON.parse(String(await browser.stopTracing())).traceEvents;
    expect((await chat.answer.textContent())?.length).toBeGreaterThan(TOKENS * 2);
    const mainThreadIds = new Set(
      events.filter(({ args }) => args.name === "CrRendererMain").map(({ tid }) => tid),
    );
    const taskDurationsMs = events
      .filter(({ name, tid }) => name === "RunTask" && mainThreadIds.has(tid))
      .map(({ tdur = 0 }) => tdur / 1000);
    const busySeconds = taskDurationsMs.reduce((sum, ms) => sum + ms) / 1000;
    const longestTaskMs = taskDurationsMs.reduce((a, b) => Math.max(a, b));
    console.log(
      `${documentName}: busy ${busySeconds.toFixed(1)} s of ${elapsedSeconds.toFixed(0)} s, longest task ${longestTaskMs.toFixed(0)} ms, ${taskDurationsMs.filter((ms) => ms > 50).length} over 50 ms`,
    );
  });
}
