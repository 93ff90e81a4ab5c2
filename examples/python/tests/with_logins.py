"""Both example agents with three kinds of login, for js/test/nginx.test.mjs.

Only the examples' stand-ins are replaced: `current_user`, and the time that a tool takes. A tool
waits until the test lets it go, and prints what becomes of it under the name in `Agui-User`.
"""

import asyncio
import hmac
import secrets
from collections import defaultdict
from contextvars import ContextVar
from types import SimpleNamespace

import langgraph_agent
import login
import pydantic_agent
from fastapi import FastAPI, HTTPException, Request
from starlette.datastructures import MutableHeaders

KEY = secrets.token_bytes()
SERVICE_TOKEN = "Bearer service"
sessions = {}
revoked = set()
may_finish = defaultdict(asyncio.Event)
named_by_gateway = ContextVar("named_by_gateway")


def signed(text):
    return f"{text}.{hmac.digest(KEY, text.encode(), 'sha256').hex()}"


def new_cookie(user):
    return "session=" + signed(f"{user}.{secrets.token_hex()}")


def by_cookie(request):
    cookie = request.cookies.get("session", "")
    return cookie.split(".")[0] if cookie == signed(cookie.rpartition(".")[0]) else None


async def current_user(request: Request):
    token = request.headers.get("Authorization")
    session = request.headers.get("X-Session") if token == SERVICE_TOKEN else token
    user = by_cookie(request) or sessions.get(session)
    if user is None or user in revoked:
        raise HTTPException(401, "Log in again.")
    return user


def around(agent):
    async def call(scope, receive, send):
        request = Request(scope)
        named_by_gateway.set("+".join(request.headers.getlist("Agui-User")))

        async def sign_anew(message):
            if message["type"] == "http.response.start" and (user := by_cookie(request)):
                MutableHeaders(scope=message).append("Set-Cookie", new_cookie(user))
            await send(message)

        await agent(scope, receive, sign_anew)

    return call


async def work():
    user = named_by_gateway.get()
    print(f"{user}: tool started", flush=True)
    try:
        await may_finish[user].wait()
    except asyncio.CancelledError:
        print(f"{user}: tool stopped", flush=True)
        raise
    print(f"{user}: tool finished", flush=True)


async def sleep(seconds):
    """The tool sleeps for a second, and the model for less between its words."""
    if seconds >= 1:
        await work()


async def refund(order):
    await work()
    return langgraph_agent.refund.func(order)


pydantic_agent.asyncio = SimpleNamespace(sleep=sleep)
langgraph_agent.refund.coroutine = refund


@pydantic_agent.app.post("/login")
async def log_in(request: Request):
    """Gives the headers to send from now on. The user's earlier token or session ends."""
    form = await request.json()
    user, session = form["user"], f"Bearer {secrets.token_hex()}"
    for earlier in [key for key, owner in sessions.items() if owner == user]:
        del sessions[earlier]
    sessions[session] = user
    return {
        "cookie": {"Cookie": new_cookie(user)},
        "token": {"Authorization": session},
        "service": {"Authorization": SERVICE_TOKEN, "X-Session": session},
    }[form["kind"]]


app = FastAPI()
for path, example in [("/pydantic", pydantic_agent), ("/langgraph", langgraph_agent)]:
    example.app.dependency_overrides[login.current_user] = current_user
    app.mount(path, around(example.app))


@app.post("/revoke/{user}")
async def revoke(user: str):
    revoked.add(user)


@app.post("/finish/{user}")
async def finish(user: str):
    may_finish[user].set()
