// The nginx recipe of docs/gateway.md, as printed, in front of the gateway and both Python examples.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import net from "node:net";
import { tmpdir } from "node:os";
import { test } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { ResumableAgent } from "agui-wire";
import { PROGRAM, ROOT, SSE, gateway, network, record, start, until } from "./support.mjs";

const WebSocket = createRequire(`${ROOT}interop/`)("ws");

const RECIPES = [...(await readFile(`${ROOT}docs/gateway.md`, "utf8")).matchAll(/```nginx\n(.*?)```/gs)];
const LOGINS = { cookie: "a cookie that is signed anew", token: "a token that rotates", service: "a shared service token" };

/** What each example sends once its tool has finished. */
const EXAMPLES = { pydantic: /"content":"ticket \d+ to Bergen"/, langgraph: /"type":"interrupt".*Refund order 7\?/ };

/** nginx with `recipe` as the whole of its server. Gives the URL under which the agents are. */
async function nginx(t, target, recipe = RECIPES[0][1]) {
  const free = net.createServer().listen(0, "127.0.0.1");
  await once(free, "listening");
  const address = `127.0.0.1:${free.address().port}`;
  const folder = await mkdtemp(`${tmpdir()}/nginx-`);
  const paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((name) => `${name}_temp_path ${name};`);
  const server = `server { listen ${address}; ${recipe.replace("http://127.0.0.1:8080", target)} }`;
  const config = `daemon off; master_process off; pid nginx.pid; events {} http { access_log off; ${paths.join(" ")} ${server} }`;
  await writeFile(`${folder}/nginx.conf`, config);
  await writeFile(`${folder}/passwords`, "ada:{PLAIN}a\nbob:{PLAIN}b\n");
  await once(free.close(), "close");
  const running = start("nginx", ["-e", "stderr", "-c", "nginx.conf", "-p", folder]);
  t.after(async () => {
    running.child.kill("SIGKILL");
    await running.exited;
    await rm(folder, { recursive: true });
  });
  await until(() => {
    assert.equal(running.child.exitCode, null, running.output);
    return fetch(`http://${address}/`).then(Boolean, () => false);
  });
  return `http://${address}/agent`;
}

/** A client that is logged in. It keeps the latest cookie, and lists its responses. */
class User {
  name = randomUUID();
  headers = {};
  responses = [];

  constructor(site, kind) {
    Object.assign(this, { site, kind });
  }

  /** The login passes nginx and the gateway too. Doing it again refreshes the credential. */
  async logIn() {
    const response = await fetch(`${this.site}/pydantic/login`, post({ user: this.name, kind: this.kind }));
    assert.equal(response.status, 200);
    this.headers = await response.json();
    return this;
  }

  fetch = async (url, init) => {
    const response = await fetch(url, { ...init, headers: { ...init?.headers, ...this.headers } });
    if (response.headers.has("Set-Cookie")) this.headers = { Cookie: response.headers.getSetCookie().at(-1) };
    this.responses.push(response);
    return response;
  };
}

const message = (content = "Go") => ({ id: randomUUID(), role: "user", content });

function input(messages = [message()]) {
  return { threadId: randomUUID(), runId: randomUUID(), messages, state: {}, tools: [], context: [], forwardedProps: {} };
}

function post(body, headers) {
  return { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json", Accept: SSE, ...headers } };
}

/** Starts a run that outlives its connection, and gives every request that leads to it. */
async function begin(send, url, headers) {
  const body = input();
  const response = await send(url, post(body, { Prefer: "resumable", ...headers }));
  assert.equal(response.status, 200);
  const location = url + /\/agui-runs\/.*/.exec(response.headers.get("Agui-Run-Location"))[0];
  const thread = { threadId: body.threadId };
  const requests = {
    rejoin: (send, headers) => send(location, { headers: { Accept: SSE, ...headers } }),
    connect: (send, headers) => send(`${url}/connect`, post(thread, headers)),
    cancel: (send, headers) => send(`${location}/cancel`, { method: "POST", headers }),
    cancelThread: (send, headers) => send(`${url}/cancel`, post(thread, headers)),
  };
  return { response, requests, replay: (send, headers) => send(url, post(body, headers)) };
}

async function assertRefused(status, requests, send, headers) {
  const check = async ([name, request]) => {
    const response = await request(send, headers);
    assert.equal(response.status, status, name);
    assert.doesNotMatch(await response.text(), /RUN_STARTED/, name);
  };
  await Promise.all(Object.entries(requests).map(check));
}

test("behind the documented nginx", { timeout: 300_000 }, async (t) => {
  assert.equal(RECIPES.length, 1);
  const uvicorn = ["-B", "-m", "uvicorn", "--port", "0", "tests.with_logins:app"];
  const python = start(`${ROOT}interop/.venv/bin/python`, uvicorn, { cwd: `${ROOT}examples/python` });
  t.after(() => python.child.kill("SIGKILL"));
  const app = await python.says(/running on (\S+) /);

  const routes = Object.keys(EXAMPLES).flatMap((name) => ["--route", `/${name}=${app}/${name}/`]);
  const options = [...routes, "--store", "memory", "--threads", "--websocket", "--legacy-interrupts", "--strip-raw"];
  const gatewayWith = (t, ...naming) => gateway(t, app, ...options, ...naming);
  const site = await nginx(t, await gatewayWith(t, "--auth-url", `${app}/pydantic/auth`));

  const tell = async (what, { name }) => assert((await fetch(`${app}/${what}/${name}`, { method: "POST" })).ok);
  const toolOf = ({ name }) => [...python.output.matchAll(new RegExp(`^${name}: tool (\\w+)\n`, "gm"))].map((it) => it[1]);
  async function assertTool(user, ...steps) {
    await until(() => toolOf(user).length >= steps.length);
    assert.deepEqual(toolOf(user), steps);
  }

  for (const [example, result] of Object.entries(EXAMPLES)) {
    const url = `${site}/${example}`;
    const agentOf = (Agent, user, more) => new Agent({ url, fetch: user.fetch, initialMessages: [message()], ...more });

    function assertWhole(events) {
      assert.equal(events.filter(({ type }) => type === "RUN_STARTED").length, 1);
      assert.equal(events.at(-1).type, "RUN_FINISHED");
      assert.match(JSON.stringify(events), result);
    }

    for (const [kind, login] of Object.entries(LOGINS)) {
      const check = (what, body) => t.test(`${example}, ${login}: ${what}`, async (t) => body(await new User(site, kind).logIn(), t));

      await check("the package rejoins after a refresh", async (ada, t) => {
        const link = await network(t, site);
        const first = ada.headers;
        const agent = agentOf(ResumableAgent, ada, { url: `${link.url}/agent/${example}` });
        const [events, run] = [record(agent), agent.runAgent()];
        await assertTool(ada, "started");
        await until(() => events.length);
        // The run's own response has renewed the cookie.
        if (kind !== "cookie") await ada.logIn();
        assert.notDeepEqual(ada.headers, first);
        link.cut();
        await until(() => ada.responses.length === 2);
        assert.match(ada.responses[1].url, /\/agui-runs\/.*after=[1-9]/);
        await tell("finish", ada);
        await run;
        assertWhole(events);
        await assertTool(ada, "started", "finished");
      });

      await check("a stranger gets 404, a forged header is ignored, and a revoked user gets 401", async (ada) => {
        const bob = await new User(site, kind).logIn();
        const { response, requests, replay } = await begin(ada.fetch, url, { "Agui-User": bob.name });
        await assertTool(ada, "started");
        for (const headers of [{}, { "Agui-User": ada.name }]) {
          await assertRefused(404, requests, bob.fetch, headers);
          await assertRefused(401, { ...requests, replay }, fetch, headers);
        }
        await tell("finish", ada);
        assert.match(await response.text(), result);

        await ada.logIn();
        for (const read of [requests.rejoin, requests.connect, replay]) assert.match(await (await read(ada.fetch)).text(), result);
        await tell("revoke", ada);
        const another = (send) => send(url, post(input()));
        await assertRefused(401, { ...requests, replay, another }, ada.fetch);
        await assertTool(ada, "started", "finished");
        assert.deepEqual(toolOf(bob), []);
      });

      for (const [client, Agent] of Object.entries({ "the official client": HttpAgent, "the package": ResumableAgent })) {
        await check(`Stop in ${client} stops the tool`, async (ada) => {
          const agent = agentOf(Agent, ada);
          const [events, run] = [record(agent), agent.runAgent()];
          await assertTool(ada, "started");
          await until(() => events.length);
          if (kind !== "cookie") await ada.logIn();
          await Promise.all([agent.abortRun(), run]);
          await assertTool(ada, "started", "stopped");
        });
      }

      await check("a socket carries a run, and closes when its user is revoked", async (ada, t) => {
        const socket = new WebSocket(`${url.replace("http", "ws")}/ws`, { headers: ada.headers, origin: new URL(site).origin });
        t.after(() => socket.terminate());
        const events = [];
        socket.on("message", (data) => events.push(JSON.parse(data)));
        await once(socket, "open");
        await tell("finish", ada);
        socket.send(JSON.stringify(input()));
        await until(() => events.at(-1)?.type === "RUN_FINISHED");
        assertWhole(events);
        await tell("revoke", ada);
        socket.send(JSON.stringify(input()));
        assert.equal((await once(socket, "close"))[0], 4401);
        await assertTool(ada, "started", "finished");
      });
    }

    await t.test(`${example}: a history of 2 MB passes, and comes back`, async () => {
      const ada = await new User(site, "token").logIn();
      const history = [message("x".repeat(2 << 20)), message()];
      const agent = agentOf(HttpAgent, ada, { initialMessages: history });
      const events = record(agent);
      await tell("finish", ada);
      await agent.runAgent();
      assertWhole(events);
      const reloaded = agentOf(ResumableAgent, ada, { threadId: agent.threadId, initialMessages: [] });
      await reloaded.connectAgent();
      assert(reloaded.messages[0].content === history[0].content);
    });

    await t.test(`${example}: a stranger's run on the same thread learns nothing of it`, async () => {
      const [ada, bob] = [await new User(site, "service").logIn(), await new User(site, "service").logIn()];
      const own = input([message("A secret")]);
      await Promise.all([tell("finish", ada), tell("finish", bob)]);
      assert.match(await (await ada.fetch(url, post(own))).text(), result);
      const response = await bob.fetch(url, post({ ...own, messages: [message()] }));
      // Only LangGraph keeps threads of its own.
      assert.equal(response.status, example === "langgraph" ? 404 : 200);
      assert.doesNotMatch(await response.text(), /A secret/);
    });

    for (const isCancelled of [false, true]) {
      await t.test(`${example}: \`run\` ${isCancelled ? "cancels" : "rejoins"} with no --path-prefix`, async (t) => {
        const [ada, link] = [await new User(site, "token").logIn(), await network(t, site)];
        const header = `Authorization: ${ada.headers.Authorization}`;
        const run = start(PROGRAM, ["run", `${link.url}/agent/${example}`, "-m", "Go", "-H", header]);
        t.after(() => run.child.kill("SIGKILL"));
        await run.says(/RUN_STARTED/);
        await assertTool(ada, "started");
        if (isCancelled) {
          run.child.kill("SIGINT");
          return assertTool(ada, "started", "stopped");
        }
        link.cut();
        await tell("finish", ada);
        assert.deepEqual(await once(run.child, "close"), [0, null], run.output);
        assertWhole(run.output.match(/^\{.*/gm).map((line) => JSON.parse(line)));
        await assertTool(ada, "started", "finished");
      });
    }
  }

  await t.test("with the authentication route down or slow, nothing is served from the store", async (t) => {
    const link = await network(t, app);
    const site = await nginx(t, await gatewayWith(t, "--auth-url", `${link.url}/langgraph/auth`));
    const ada = await new User(site, "token").logIn();
    const { response, requests, replay } = await begin(ada.fetch, `${site}/pydantic`);
    await assertTool(ada, "started");
    const another = (send) => send(`${site}/pydantic`, post(input()));
    for (const fault of ["isDown", "isMute"]) {
      link[fault] = true;
      link.cut();
      await assertRefused(503, { ...requests, replay, another }, ada.fetch);
      link[fault] = false;
    }
    await tell("finish", ada);
    assert.match(await response.text(), EXAMPLES.pydantic);
    assert.match(await (await requests.rejoin(ada.fetch)).text(), EXAMPLES.pydantic);
    await assertTool(ada, "started", "finished");
  });

  await t.test("with --identity-header, only nginx names the user", async (t) => {
    const target = await gatewayWith(t, "--identity-header", "Agui-User");
    const basic = (login) => ({ Authorization: `Basic ${btoa(login)}` });
    const forged = { "Agui-User": "ada", Agui_User: "ada" };

    // This is the change that the page gives for a login in nginx.
    const login = 'auth_basic "agents"; auth_basic_user_file passwords; proxy_set_header Agui-User $remote_user;';
    const withLogin = await nginx(t, target, RECIPES[0][1].replace('proxy_set_header Agui-User "";', login));
    await tell("finish", { name: "ada" });
    const { response, requests, replay } = await begin(fetch, `${withLogin}/pydantic`, basic("ada:a"));
    assert.match(await response.text(), EXAMPLES.pydantic);
    await assertRefused(404, requests, fetch, { ...basic("bob:b"), ...forged });

    const asPrinted = await nginx(t, target);
    const send = (url, init) => fetch(url.replace(withLogin, asPrinted), init);
    await assertRefused(401, { ...requests, replay }, send, { ...basic("ada:wrong"), ...forged });
  });
});
