"""Append-only conversations, the ledger and the shared cache."""

import json
import os
import shutil
import socket
import subprocess

import anthropic.types
import openai.types
import promptplan
import pytest
from support import COMMAND, NOW, Clock, Counter, one_source, python, text

PROJECT = """
    model main api=anthropic id="claude-sonnet-5-5" max-output-tokens=64
    input mood string trust=operator
    input conversation messages trust=user
    block mood header="MOOD" text="{{ mood }}"
    prompt turn model=main { system { use mood }; history conversation; cache "5m" }
"""
HELLO = [{"role": "user", "content": "Hello."}]
FIRST = {"mood": "calm", "conversation": HELLO}
SECOND = {
    "mood": "busy",
    "conversation": [*HELLO, {"role": "assistant", "content": "Hi."}, *HELLO],
}
WRITTEN = {"input_tokens": 5, "cache_creation_input_tokens": 4000, "output_tokens": 7}


@pytest.mark.anyio
async def test_a_stored_state_makes_the_next_request_extend_the_last(load):
    first = await load(PROJECT).assemble("turn", FIRST, state={})
    stored = json.dumps(first.state, sort_keys=True)
    second = await load(PROJECT).assemble("turn", SECOND, state=json.loads(stored))
    assert first.prefix["status"] == "started"
    assert second.prefix == {
        "status": "extended",
        "updates": [{"name": "mood", "change": "replaced"}],
    }
    assert second.messages[0] == first.messages[0]
    assert "[MOOD]\nbusy" in second.messages[-1]["content"][0]["text"]
    stateless = await load(PROJECT).assemble("turn", SECOND)
    assert (stateless.state, stateless.prefix) == (None, None)


def test_the_command_takes_up_our_state(write, tmp_path):
    folder, file = write(PROJECT), tmp_path / "state.json"
    prompts = promptplan.load(folder)
    state = prompts.assemble_blocking("turn", FIRST, state={}, now=NOW).state
    file.write_text(json.dumps(state))
    flags = [
        "--state",
        file,
        "--data",
        "-",
        "--format",
        "json",
        "--now",
        NOW.isoformat(),
    ]
    printed = subprocess.check_output(
        [*COMMAND, "render", folder, "turn", *flags],
        input=json.dumps(SECOND),
        text=True,
    )
    assert (
        printed
        == prompts.assemble_blocking("turn", SECOND, state=state, now=NOW).to_json()
        + "\n"
    )


@pytest.mark.parametrize("state", [{"version": 999}, {"a": float("nan")}, "{}", []])
def test_a_damaged_state_is_refused(load, state):
    with pytest.raises(promptplan.DataError, match="state"):
        load(PROJECT).assemble_blocking("turn", FIRST, state=state)


@pytest.mark.anyio
async def test_the_ledger_names_the_block_that_moved_the_prefix(load, tmp_path):
    clock, file = Clock(), tmp_path / "ledger.db"
    prompts = load(
        PROJECT, ledger=file, clock=clock, trace_url="https://traces.example/{trace_id}"
    )
    for data in (FIRST, SECOND):
        clock.advance(minutes=1)
        async with prompts.run(id=data["mood"], trace_id="t1") as run:
            assert run.id == data["mood"]
            entry = await prompts.record_async(
                await run.assemble("turn", data), WRITTEN
            )
    assert (entry["miss"]["block"], entry["miss"]["values"]) == ("mood", ["mood"])
    assert entry.keys() == promptplan.LedgerEntry.__required_keys__

    report = prompts.cache_report()
    assert report.keys() == promptplan.CacheReport.__annotations__.keys()
    assert [(run["id"], run["trace_url"]) for run in report["runs"]] == [
        (id, "https://traces.example/t1") for id in ("busy", "calm")
    ]
    assert (
        load(PROJECT, ledger=file, clock=clock).cache_report()["total"]
        == report["total"]
    )


def test_usage_may_be_an_sdks_object_or_its_whole_response(load):
    prompts = load(PROJECT)
    turn = prompts.assemble_blocking("turn", FIRST)
    reply = anthropic.types.Message(
        id="m", type="message", role="assistant", model="m", content=[], usage=WRITTEN
    )
    for usage in (reply, reply.usage, reply.to_dict() | {"raw": object()}):
        assert prompts.record(turn, usage)["usage"]["cache_write"] == 4000
    usage = openai.types.CompletionUsage(
        prompt_tokens=9,
        completion_tokens=1,
        total_tokens=10,
        prompt_tokens_details={"cached_tokens": 4},
    )
    assert prompts.record(turn, usage)["usage"]["input"] == 5
    with pytest.raises(promptplan.DataError, match="cannot read the usage"):
        prompts.record(turn, None)
    with pytest.raises(TypeError, match="`turn`"):
        prompts.record(turn.to_dict(), usage)


def test_a_run_of_its_own_can_be_named_and_a_closed_one_keeps_its_id(load):
    prompts = load(PROJECT)
    turn = prompts.assemble_blocking("turn", FIRST, id="r1", trace_id="t1")
    entry = prompts.record(turn, WRITTEN)
    assert (entry["run"], entry["trace_id"]) == ("r1", "t1")
    with prompts.run(id="r2") as run:
        pass
    assert run.id == "r2"


def test_a_file_that_is_no_ledger_is_refused(load, tmp_path):
    (file := tmp_path / "notes.txt").write_text("Not a database. " * 100)
    with pytest.raises(promptplan.LedgerError):
        load(PROJECT, ledger=file)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_an_open_ledger_file_cannot_cross_a_fork(write, tmp_path):
    script = """
        import os, sys, promptplan
        prompts = promptplan.load(sys.argv[1], ledger=sys.argv[2])
        if os.fork() == 0:
            try:
                prompts.cache_report()
            except promptplan.SetupError as error:
                print(error)
            sys.exit()
        os.wait()
        print(prompts.cache_report()["run_count"])
    """
    assert python(script, write(PROJECT), tmp_path / "ledger.db").endswith(
        "load after forking\n0\n"
    )


@pytest.fixture
def redis(tmp_path):
    if not shutil.which("redis-server"):
        pytest.skip("needs redis-server")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            assert any("Ready to accept" in line for line in server.stdout)
            yield server, f"redis://127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.mark.anyio
async def test_replicas_share_values_and_invalidations(load, redis):
    (server, url), source = redis, Counter()
    one, other = (
        load(
            one_source("ttl=forever"),
            sources={"s": source},
            shared_cache=url,
            cache_namespace="shop",
        )
        for _ in range(2)
    )

    async def read():
        return [text(await replica.assemble("p")) for replica in (one, other)]

    assert await read() == ["1", "1"]
    await other.invalidate_async("changed")
    assert await read() == ["2", "2"]
    one.invalidate("changed", {"key": "k"})
    assert await read() == ["3", "3"]
    server.kill()
    server.wait()
    with pytest.raises(promptplan.CacheError):
        await one.invalidate_async("changed")


def test_a_shared_cache_needs_a_namespace(load, redis):
    with pytest.raises(promptplan.SetupError, match="namespace"):
        load(one_source(), sources={"s": Counter()}, shared_cache=redis[1])
