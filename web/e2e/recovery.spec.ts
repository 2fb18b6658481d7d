import { expect, test } from "./fixtures.ts";

const PARTIAL_TEXT = "one 🐟 三 four";
const FULL_TEXT = `${PARTIAL_TEXT} five six`;
/** The client's idle timeout for HEARTBEAT_SECONDS in stack.py. */
const IDLE_TIMEOUT_MS = 601_000;

test.beforeEach(async ({ chat, page, stack }) => {
  await page.clock.install();
  await stack.queueReplies({ text: FULL_TEXT, hold_after: 4 });
  await chat.sendMessage("Count");
  await expect(chat.answer).toHaveText(PARTIAL_TEXT);
});

test("stop keeps the partial text, and the thread accepts another message", async ({
  chat,
  page,
  stack,
}) => {
  await chat.getButton("Stop").click();
  await expect(page.getByText("Stopped", { exact: true })).toBeVisible();
  await page.reload();
  await expect(page.getByText("Stopped", { exact: true })).toBeVisible();

  await stack.queueReplies({ text: "Still here." });
  await chat.sendMessage("Go on");
  await expect(chat.answer).toHaveText([PARTIAL_TEXT, "Still here."]);
  await chat.waitForCompletion();
});

test("a reload while streaming neither drops nor duplicates text", async ({
  chat,
  page,
  stack,
}) => {
  await page.reload();
  await expect(chat.answer).toHaveText(PARTIAL_TEXT);
  await expect(chat.getButton("Stop")).toBeVisible();
  await stack.releaseReply();
  await chat.waitForCompletion();
  await expect(chat.answer).toHaveText(FULL_TEXT);
  await expect(page.locator(".prompt")).toHaveText("Count");
});

test("a network outage is reported, and the stream resumes afterwards", async ({
  chat,
  page,
  stack,
}) => {
  await page.context().setOffline(true);
  await page.evaluate(() => window.stop()); // setOffline does not close open connections.
  await expect(page.locator(".stage")).toContainText("Reconnecting");
  await stack.releaseReply();
  await page.context().setOffline(false);
  await chat.waitForCompletion();
  await expect(chat.answer).toHaveText(FULL_TEXT);
});

for (const [state, signal] of [
  ["killed", "SIGKILL"],
  ["frozen", "SIGSTOP"],
]) {
  test(`a run is retried when its execution environment is ${state}`, async ({
    chat,
    page,
    stack,
  }) => {
    await stack.queueReplies({ text: "A second attempt.", hold_after: 1 });

    await stack.call("signal_writer", signal);
    await stack.call("expire_lease", page.url().split("/").at(-1));
    // A frozen process keeps its connection open, so only the idle timeout detects it.
    if (signal === "SIGSTOP") await page.clock.fastForward(IDLE_TIMEOUT_MS);

    await expect(chat.answer).toHaveText("A");
    await expect(page.getByText(/tokens/)).toBeHidden();
    await stack.releaseReply();
    await chat.waitForCompletion();
    await expect(chat.answer).toHaveText("A second attempt.");
  });
}
