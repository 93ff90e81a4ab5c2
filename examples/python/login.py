"""The route at which the gateway asks an application who a request's user is.

Both agents have it. To use it, start the gateway with this in place of `--single-user`, and give
`agui-wire run` the option `-H "Authorization: Bearer ada-demo"`:

    --auth-url http://127.0.0.1:8000/auth
"""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Response

router = APIRouter()


async def current_user(authorization: Annotated[str, Header()] = "") -> str:
    """Stands in for your own login. It gives an id that never changes."""
    user = {"Bearer ada-demo": "ada", "Bearer bob-demo": "bob"}.get(authorization)
    if user is None:
        raise HTTPException(401, headers={"WWW-Authenticate": "Bearer"})
    return user


@router.get("/auth")
async def auth(user: Annotated[str, Depends(current_user)]) -> Response:
    return Response(headers={"Agui-User": user})
