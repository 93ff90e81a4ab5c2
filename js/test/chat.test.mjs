// The example chat in Chromium, started by its own command. The page and the gateway are on two origins.
import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";
import { EXACT_PROTOBUF, PROGRAM, ROOT, network, newStore, start, startGateway, until } from "./support.mjs";

const ROUTE = /^The night train leaves Oslo .* God tur!$/;
const cleanUps = [];
let chat, address, gateway, agentUrl, agentId, link, browser;

before(async () => {
  const options = ["--port", "0", "--store", newStore(), "--program", PROGRAM, "--python", `${ROOT}interop/.venv/bin/python`];
  chat = start(process.execPath, [`${ROOT}examples/chat/start.mjs`, ...options]);
  cleanUps.push(() => chat.child.kill());
  address = await chat.says(/The chat is at (\S+) /);
  gateway = await chat.says(/gateway: .*listening on (\S+)/);
  agentUrl = await chat.says(/agent: .*running on (\S+)/);
  agentId = Number(await chat.says(/Started server process \[(\d+)\]/));
  assert.notEqual(new URL(address).origin, new URL(gateway).origin);

  // Chromium's own offline mode leaves open connections alone, so it reaches the gateway by a link that can be cut.
  link = await network({ after: (cleanUp) => cleanUps.push(cleanUp) }, gateway);
  const rule = `--host-resolver-rules=MAP ${new URL(gateway).host} ${new URL(link.url).host}`;
  browser = await chromium.launch({ executablePath: "/usr/bin/chromium", args: [rule] });
  cleanUps.push(() => browser.close());
});
after(() => Promise.all(cleanUps.map((cleanUp) => cleanUp())));

const idle = (page) => page.waitForSelector("#log[aria-busy=false]", { state: "attached" });
const replies = (page) => page.locator(".assistant").allTextContents();
const times = (line) => chat.output.split(`agent: ${line}\n`).length - 1;

async function open(t, options) {
  const context = await browser.newContext(options);
  const errors = [];
  context.on("weberror", (error) => errors.push(error.error()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(errors, []);
  });
  const page = await context.newPage();
  await page.goto(address);
  await idle(page);
  return page;
}

/** Types wherever the focus is, which must be the message's field. */
async function say(page, message) {
  await page.keyboard.insertText(message);
  await page.keyboard.press("Enter");
}

const log = (page) => page.locator("#log > :not(.call), .call span").allTextContents();

async function secondTab(page) {
  const tab = await page.context().newPage();
  await tab.goto(page.url());
  await idle(tab);
  return tab;
}

async function turn(page, message) {
  await say(page, message);
  await idle(page);
}

/** Holds the agent still, so that the run is in its middle however slow the browser is. */
async function whileAgentIsPaused(work) {
  process.kill(agentId, "SIGSTOP");
  try {
    await work();
  } finally {
    process.kill(agentId, "SIGCONT");
  }
}

/** The page has the route, word for word as the gateway stored it. */
async function assertWholeRoute(page, response) {
  const stored = await fetch(gateway + response.headers()["agui-run-location"], { headers: { accept: "text/event-stream" } });
  const events = [...(await stored.text()).matchAll(/^data: (.*)$/gm)].map(([, data]) => JSON.parse(data));
  const route = events.map((event) => event.delta ?? "").join("");
  assert.match(route, ROUTE);
  await idle(page);
  assert.deepEqual(await page.locator("#log > *").allTextContents(), ["Describe the route", route]);
  assert.equal(await page.textContent("#error"), "");
}

async function askForRoute(page) {
  const response = page.waitForResponse((it) => it.url() === `${gateway}/` && it.request().method() === "POST");
  await say(page, "Describe the route");
  await page.waitForSelector(".assistant");
  return response;
}

test("a reload in mid-message gives the whole text", async (t) => {
  const page = await open(t);
  const response = await askForRoute(page);
  await whileAgentIsPaused(async () => {
    assert.equal(response.headers()["content-type"], EXACT_PROTOBUF);
    await page.reload();
    assert.doesNotMatch(await page.textContent(".assistant"), ROUTE);
    assert(await page.isVisible("#stop"));
  });
  await assertWholeRoute(page, response);
});

test("a reload in mid-call shows its progress, and the tool runs once", async (t) => {
  const page = await open(t);
  await say(page, "Search 10 days");
  await page.waitForSelector("progress");
  await whileAgentIsPaused(async () => {
    await page.reload();
    await page.waitForSelector("progress");
    assert.match(await page.textContent(".call span"), /^\d of 10$/);
  });
  await idle(page);
  assert.deepEqual(await replies(page), ["There are free seats on all 10 days."]);
  assert.deepEqual([times("search of 10 days started"), times("search of 10 days stopped")], [1, 0]);
});

test("the text is whole after the network is cut and restored", async (t) => {
  const page = await open(t);
  const response = await askForRoute(page);
  await whileAgentIsPaused(async () => {
    link.isDown = true;
    link.cut();
  });
  await until(() => link.refused >= 2);
  await page.context().setOffline(true);
  await page.getByText("You are offline.").waitFor();
  assert.doesNotMatch(await page.textContent(".assistant"), ROUTE);
  link.isDown = false;
  await page.context().setOffline(false);
  await assertWholeRoute(page, response);
});

test("Stop closes the agent's connection, also after a reload, and the chat goes on", async (t) => {
  const page = await open(t);
  for (const days of [900, 901]) {
    await say(page, `Search ${days} days`);
    await page.getByText(` of ${days}`).waitFor();
    if (days === 900) {
      await page.click("#stop");
    } else {
      await page.reload();
      await page.getByText(` of ${days}`).waitFor();
      await page.keyboard.press("Escape");
    }
    // The framework cancels its tool only when its connection closes.
    await until(() => times(`search of ${days} days stopped`));
    await idle(page);
    assert.deepEqual(await page.locator("#status, #error").allTextContents(), ["Stopped.", ""]);
  }
  await page.reload();
  await idle(page);
  assert.deepEqual(await page.locator(".call span, #status").allTextContents(), ["Stopped", "Stopped", "Stopped."]);
});

test("a Stop that does not arrive is shown as that", async (t) => {
  const page = await open(t);
  await say(page, "Search 902 days");
  await page.getByText(" of 902").waitFor();
  const headers = { "Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "*" };
  await page.route("**/cancel", (route) => route.fulfill({ status: 404, headers }));
  await page.click("#stop");
  await page.getByText("The stop did not arrive").waitFor();
  await page.waitForSelector("#stop");
  assert.deepEqual([await page.textContent("#status"), times("search of 902 days stopped")], ["", 0]);

  await page.unrouteAll();
  await page.context().setOffline(true);
  await page.click("#stop");
  await page.getByText("You are offline. The stop has not arrived yet").waitFor();
  await page.context().setOffline(false);
  await idle(page);
  assert.equal(await page.textContent("#status"), "Stopped.");
  await until(() => times("search of 902 days stopped"));
});

test("an approval in two tabs acts once, and both show the result", async (t) => {
  const first = await open(t);
  await say(first, "Refund order 41");
  await first.waitForSelector("#question");
  const tabs = [first, await first.context().newPage()];
  await tabs[1].goto(first.url());
  for (const tab of tabs) {
    await tab.waitForSelector("#question");
    assert.match(await tab.textContent("#asked"), /41/);
    await tab.focus("#approve");
  }
  await Promise.all(tabs.map((tab) => tab.keyboard.press("Enter")));
  for (const tab of tabs) {
    await tab.getByText("Order 41 is refunded.").waitFor();
    await idle(tab);
    assert.deepEqual(await replies(tab), ["Order 41 is refunded."]);
    assert(await tab.isHidden("#question"));
  }
  const notices = await Promise.all(tabs.map((tab) => tab.textContent("#status")));
  assert.deepEqual(notices.sort(), ["", "This was already answered."]);
  assert.equal(times("order 41 refunded"), 1);
});

test("a tab that is behind loses no turn, follows on focus, and moves between the user's chats", async (t) => {
  const first = await open(t);
  await turn(first, "Search 1 day");
  const second = await secondTab(first);
  await turn(first, "Search 2 days");
  await turn(second, "Search 3 days");
  const expected = [1, 2, 3].map((days) => `There are free seats on all ${days} days.`);
  assert.deepEqual(await replies(second), expected);
  await first.evaluate(() => dispatchEvent(new Event("focus")));
  await first.getByText(expected[2]).waitFor();
  await idle(first);
  assert.deepEqual(await log(first), await log(second));

  const { hash } = new URL(first.url());
  await first.getByText("New chat").click();
  await first.waitForSelector("#welcome");
  assert.deepEqual(await log(first), []);
  await first.click(`#threads a[href="${hash}"]`);
  await first.getByText(expected[2]).waitFor();
  first.on("dialog", (dialog) => dialog.accept());
  await first.click("#delete");
  await first.waitForSelector(`#threads a[href="${hash}"]`, { state: "detached" });
  await first.waitForSelector("#welcome");
});

test("after kill -9 the chat is whole, its question is open, and a broken approval can be tried again", async (t) => {
  const options = ["--threads", "--single-user", "--store", newStore()];
  let own;
  const restart = async () => {
    await own?.kill();
    link.target = (own = await startGateway(t, agentUrl, ...options)).url;
    link.cut();
  };
  t.after(() => (link.target = gateway));
  await restart();
  const page = await open(t);
  await turn(page, "Refund order 43");
  await own.kill();
  await page.reload();
  await page.getByText("Loading…").waitFor();
  await restart();
  await page.waitForSelector("#question");

  await whileAgentIsPaused(async () => {
    await page.click("#approve");
    await until(async () => (await (await fetch(`${own.url}/agui-threads`)).json()).threads[0].running);
    await restart();
  });
  await page.waitForSelector("#retry");
  await page.reload();
  await page.waitForSelector("#retry");
  assert.deepEqual(await log(page), ["Refund order 43", "Failed, and may have acted"]);
  await page.click("#retry");
  await idle(page);
  assert.deepEqual(await page.locator("#status, #error").allTextContents(), ["", ""]);
  await restart();
  await page.reload();
  await idle(page);
  assert.deepEqual(await log(page), ["Refund order 43", "Approved", "Order 43 is refunded."]);
  assert(await page.isHidden("#retry"));
});

test("a Stop that comes too late for an approval shows what happened", async (t) => {
  const page = await open(t);
  await turn(page, "Refund order 44");
  await page.route("**/cancel", async (route) => {
    await until(() => times("order 44 refunded"));
    await (await fetch(`${gateway}/connect`, { method: "POST", body: JSON.stringify({ threadId: new URL(page.url()).hash.slice(1) }) })).text();
    await route.continue();
  });
  await whileAgentIsPaused(async () => {
    await page.click("#approve");
    await page.click("#stop");
  });
  await idle(page);
  assert.deepEqual(await log(page), ["Refund order 44", "Approved", "Order 44 is refunded."]);
  assert.deepEqual([await page.isHidden("#question"), await page.textContent("#status")], [true, ""]);
});

test("a message that was not sent is marked and kept, and a double click sends once", async (t) => {
  const page = await open(t);
  await page.context().setOffline(true);
  await say(page, "Search 1 day");
  await page.waitForSelector(".unsent");
  await page.context().setOffline(false);
  await page.reload();
  await page.waitForSelector(".unsent");
  await page.click("#resend");
  await idle(page);
  await page.fill("#message", "Search 2 days");
  await page.dblclick("#send", { delay: 50 });
  await idle(page);
  assert.deepEqual(await replies(page), [1, 2].map((days) => `There are free seats on all ${days} days.`));
  assert.deepEqual([await page.locator(".user").count(), await page.isHidden("#unsent")], [2, true]);
});

test("a silent cut is named, and mended", async (t) => {
  const page = await open(t);
  const response = await askForRoute(page);
  link.isMute = true;
  await page.getByText("Reconnecting…").waitFor();
  link.isMute = false;
  link.cut();
  await assertWholeRoute(page, response);
});

test("an EventSource resumes by Last-Event-ID, and stops at the end", async (t) => {
  const page = await open(t);
  await page.evaluate(async ([url, Accept]) => {
    const input = { threadId: "source", runId: "r", messages: [{ id: "u", role: "user", content: "route" }] };
    const response = await fetch(url, { method: "POST", headers: { "Content-Type": "application/json", Accept }, body: JSON.stringify(input) });
    await response.body.cancel();
    Object.assign(window, { source: new EventSource(url + response.headers.get("Agui-Run-Location")), seen: [], opened: [] });
    window.source.onopen = () => window.opened.push(window.seen.length);
    window.source.onmessage = ({ lastEventId, data }) => window.seen.push([Number(lastEventId), JSON.parse(data)]);
  }, [gateway, EXACT_PROTOBUF]);
  await page.waitForFunction(() => window.seen.length > 2);
  link.cut();
  await page.waitForFunction(() => window.source.readyState === EventSource.CLOSED);

  const { seen, opened } = await page.evaluate(() => ({ seen: window.seen, opened: window.opened }));
  assert(opened.length === 2 && opened[1] > 2 && opened[1] < seen.length, `opened after ${opened} events`);
  assert.deepEqual(seen.map(([id]) => id), seen.map((_, index) => index + 1));
  assert.match(seen.map(([, event]) => event.delta ?? "").join(""), ROUTE);
  assert.equal(seen.at(-1)[1].type, "RUN_FINISHED");
});

test("on a phone, markup stays text, a denial pays nothing, errors come in words, and each turn keeps its outcome", async (t) => {
  const page = await open(t, { viewport: { width: 320, height: 600 } });
  const markup = `<img src=x onerror=alert(1)>${"W".repeat(80)}`;
  await say(page, markup);
  await idle(page);
  assert((await replies(page))[0].includes(markup));
  assert.equal(await page.locator("img").count(), 0);

  await say(page, "Refund order 42");
  await page.keyboard.insertText("Typing");
  await page.waitForSelector("#question");
  assert.equal(await page.locator("#message:focus").inputValue(), "Typing");
  await page.fill("#message", "");
  await page.click("#deny");
  await idle(page);
  assert.deepEqual([(await replies(page))[1], times("order 42 refunded")], ["Very well, I have left it.", 0]);

  await say(page, "Fail");
  await idle(page);
  assert.match(await page.textContent("#error"), /^[A-Z][\w ,]+\./);
  const overflowing = await page.$$eval("html, main", (all) => all.filter((it) => it.scrollWidth > it.clientWidth).length);
  assert.equal(overflowing, 0);

  const failure = await page.textContent("#error");
  await turn(page, "Refund order 45");
  await page.click("#approve");
  await idle(page);
  await page.reload();
  await idle(page);
  const outcomes = ["Denied", "Very well, I have left it.", "Fail", failure, "Refund order 45", "Approved", "Order 45 is refunded."];
  assert.deepEqual((await log(page)).slice(3), outcomes);

  // A keyboard that opens takes half of the page.
  await page.setViewportSize({ width: 320, height: 350 });
  await page.waitForFunction((main) => main.clientHeight < 200 && main.scrollHeight - main.scrollTop - main.clientHeight < 2, await page.$("main"));
});

test("Ctrl-C stops the page, the gateway and the agent", async () => {
  chat.child.kill("SIGINT");
  assert.deepEqual(await chat.exited, [0, null]);
  assert.throws(() => process.kill(agentId, 0), { code: "ESRCH" });
  for (const url of [address, gateway, agentUrl]) {
    await assert.rejects(once(net.connect(new URL(url).port, "127.0.0.1"), "connect"), { code: "ECONNREFUSED" });
  }
});
