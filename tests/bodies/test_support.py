"""Small valid bodies for the tests to spoil."""

import json

from validator import validate

TEXT = {"type": "string"}
OPENAI = ("openai-chat", "openai-responses")
CLAUDE = ("anthropic", "bedrock")


def rules(api, body, model="claude-sonnet-4-5"):
    return {fault.rule for fault in validate(api, body, model)}


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def say(api, role="user"):
    if api == "gemini":
        return {"role": role.replace("assistant", "model"), "parts": [{"text": "Hi."}]}
    return {"role": role, "content": [{"text": "Hi."}] if api == "bedrock" else "Hi."}


def body(api, *messages, **fields):
    messages = [say(api), *messages]
    return {
        "anthropic": {"model": "m", "max_tokens": 1, "messages": messages},
        "openai-chat": {"model": "m", "messages": messages},
        "openai-responses": {"model": "m", "input": messages},
        "gemini": {"contents": messages},
        "bedrock": {"messages": messages},
    }[api] | fields


def tool(api, schema=None, name="look", strict=False):
    schema = closed() if schema is None else schema
    function = {"name": name, "parameters": schema, "strict": strict}
    spec = {"name": name, "inputSchema": {"json": schema}, "strict": strict}
    return {
        "anthropic": {"name": name, "input_schema": schema, "strict": strict},
        "openai-chat": {"type": "function", "function": function},
        "openai-responses": {"type": "function"} | function,
        "gemini": {
            "functionDeclarations": [{"name": name, "parametersJsonSchema": schema}]
        },
        "bedrock": {"toolSpec": spec},
    }[api]


def offering(api, *tools):
    listed = {"tools": list(tools)}
    return body(api, **({"toolConfig": listed} if api == "bedrock" else listed))


def answering(api, schema):
    named = {"name": "answer", "schema": schema, "strict": True}
    kind = {"type": "json_schema"}
    structure = {"structure": {"jsonSchema": {"schema": json.dumps(schema)}}}
    fields = {
        "anthropic": {"output_config": {"format": kind | {"schema": schema}}},
        "openai-chat": {"response_format": kind | {"json_schema": named}},
        "openai-responses": {"text": {"format": kind | named}},
        "gemini": {"generationConfig": {"responseJsonSchema": schema}},
        "bedrock": {"outputConfig": {"textFormat": kind | structure}},
    }
    return body(api, **fields[api])


def call(api, id="c1", name="look"):
    function = {"name": name, "arguments": "{}"}
    return {
        "anthropic": {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": id, "name": name, "input": {}}],
        },
        "openai-chat": {
            "role": "assistant",
            "tool_calls": [{"type": "function", "id": id, "function": function}],
        },
        "openai-responses": {"type": "function_call", "call_id": id} | function,
        "gemini": {"role": "model", "parts": [{"functionCall": {"name": name}}]},
        "bedrock": {
            "role": "assistant",
            "content": [{"toolUse": {"toolUseId": id, "name": name, "input": {}}}],
        },
    }[api]


def result(api, id="c1"):
    return {
        "anthropic": user(
            {"type": "tool_result", "tool_use_id": id, "content": "Six."}
        ),
        "openai-chat": {"role": "tool", "tool_call_id": id, "content": "Six."},
        "openai-responses": {
            "type": "function_call_output",
            "call_id": id,
            "output": "Six.",
        },
        "gemini": {
            "role": "user",
            "parts": [{"functionResponse": {"name": "look", "response": {}}}],
        },
        "bedrock": user(
            {"toolResult": {"toolUseId": id, "content": [{"text": "Six."}]}}
        ),
    }[api]


def user(*parts):
    return {"role": "user", "content": list(parts)}
