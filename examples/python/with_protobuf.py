"""The Pydantic AI and LangGraph agents, with protobuf and keep-alives and no gateway.

From this folder:

    pip install -r requirements.txt ../../python
    uvicorn with_protobuf:pydantic_app --port 8000      # or langgraph_app
    agui-wire conform --require-protobuf http://127.0.0.1:8000/
"""

from langgraph_agent import app as langgraph_app
from pydantic_agent import app as pydantic_app

import agui_wire

pydantic_app.add_middleware(agui_wire.ProtobufMiddleware)
langgraph_app.add_middleware(agui_wire.ProtobufMiddleware)
