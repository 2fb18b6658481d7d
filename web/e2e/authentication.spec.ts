import type { Page } from "@playwright/test";
import { ChatPage, expect, test } from "./fixtures.ts";

/** Clicks "Sign out" and waits for the redirect back. Returns the logout request's parameters. */
async function signOut(page: Page) {
  const [response] = await Promise.all([
    page.waitForResponse((response) => new URL(response.url()).pathname === "/logout"),
    page.waitForEvent("load"),
    new ChatPage(page).getButton("Sign out").click(),
  ]);
  expect(response.status()).toBe(302);
  return new URL(response.url()).searchParams;
}

/** Opens a tab, which shares the issuer's session but has an empty sessionStorage. */
async function openTab(page: Page) {
  const tab = await page.context().newPage();
  await tab.goto(page.url());
  return new ChatPage(tab);
}

test("authentication returns to the requested route, and logout clears the tokens", async ({
  page,
  stack,
}) => {
  const chat = new ChatPage(page);
  await page.goto(`${stack.url}/#/extract`);
  await expect(chat.getButton("Sign in")).toBeVisible();
  await chat.expectAccessible();

  await chat.signIn("reader");

  await expect(page).toHaveURL(`${stack.url}/#/extract`);
  await page.reload();
  await expect(page.getByRole("complementary")).toContainText("reader");
  await signOut(page);
  await expect(chat.getButton("Sign in")).toBeVisible();
  const storage = await page.evaluate(() => JSON.stringify([sessionStorage, localStorage]));
  expect(storage).not.toContain("token");
});

for (const provider of ["cognito", "oidc"]) {
  test(`${provider}: logout ends the issuer's session, and the next login is prompted`, async ({
    page,
    stack,
  }) => {
    await stack.call("set_provider", provider);
    const chat = new ChatPage(page);
    await page.goto(stack.url);
    await chat.signIn("first");
    const sessionTab = await openTab(page);
    await sessionTab.getButton("Sign in").click();
    await expect(sessionTab.page.getByRole("complementary")).toContainText("first");

    await signOut(page);

    await expect(page).toHaveURL(stack.url);
    // A new tab sends no prompt, so the login form appears only if the session has ended.
    await (await openTab(page)).signIn("second");
    // The issuer has a session again, so here the form appears only because of prompt=login.
    await chat.signIn("third");
    await expect(page.getByRole("complementary")).toContainText("third");
  });
}

test("logout sends client_id once, with or without an ID token", async ({ page, stack }) => {
  await stack.call("set_provider", "cognito");
  await page.goto(stack.url);
  for (const hasIdToken of [true, false]) {
    await new ChatPage(page).signIn("reader");
    await expect(page.getByRole("complementary")).toContainText("reader");
    if (!hasIdToken) await page.evaluate(() => sessionStorage.clear());

    const parameters = await signOut(page);

    expect(parameters.has("id_token_hint")).toBe(hasIdToken);
    expect(parameters.getAll("client_id")).toHaveLength(1);
  }
});

test("without a logout endpoint, the next login is still prompted", async ({ page, stack }) => {
  await stack.call("set_provider", "no_logout");
  const chat = new ChatPage(page);
  await page.goto(stack.url);
  await chat.signIn("first");

  await chat.getButton("Sign out").click();

  await chat.signIn("second");
  await expect(page.getByRole("complementary")).toContainText("second");
});

test("an expiring token is renewed silently, and a revoked session requires authentication", async ({
  page,
  stack,
}) => {
  const chat = new ChatPage(page);
  const authorizationHeaders = new Set<string | undefined>();
  page.on(
    "request",
    (request) =>
      request.url().includes("/api/") && authorizationHeaders.add(request.headers().authorization),
  );
  await stack.call("set_token_lifetime", 25);
  await stack.queueReplies({ text: "Hello." });
  await page.goto(stack.url);
  await chat.signIn("brief");
  await chat.sendMessage("hi");
  await chat.waitForCompletion();
  expect(authorizationHeaders.size).toBeGreaterThan(1);

  await stack.call("revoke_refresh_tokens");
  await chat.sendMessage("again");

  await expect(page.getByRole("alert")).toContainText("Your session has ended");
  await stack.queueReplies({ text: "Welcome back." });
  await chat.signIn("brief");
  await expect(chat.answer).toHaveText(["Hello.", "Welcome back."]);
  await chat.waitForCompletion();
});

test("an authorization response with an unknown state is rejected", async ({ page, stack }) => {
  await page.goto(`${stack.url}/?code=stray&state=stray`);
  await expect(page.getByRole("alert")).toContainText("Sign-in did not finish");
  await expect(page).toHaveURL(stack.url);
});
