import gc
import pickle
import queue
import weakref

import promptplan
import pytest
from support import PATIENCE, Counter, one_source, text, until

GREETING = 'prompt p { user text="%s" }'


def test_a_compile_error_carries_its_diagnostics(write):
    folder = write(
        'input name string trust=operator\nprompt p { user text="{{ nmae }}" }'
    )
    with pytest.raises(promptplan.CompileError) as caught:
        promptplan.load(folder)
    error = caught.value
    (found,) = (it for it in error.diagnostics if it["severity"] == "error")
    assert (found["code"], found["line"], found["column"]) == ("unknown-name", 2, 26)
    assert error.diagnostics == promptplan.check(folder)
    assert "{{ nmae }}" in str(error)
    assert "did you mean `name`" in str(error)
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), copy.diagnostics) == (
        type(error),
        str(error),
        error.diagnostics,
    )


@pytest.mark.parametrize(
    ("kdl", "expected", "words"),
    [
        (
            'prompt other { user text="a" }',
            promptplan.NotFoundError,
            "unknown prompt `p`",
        ),
        (
            'input n int; prompt p { user text="{{ n }}" }',
            promptplan.DataError,
            "input `n` is missing",
        ),
        (one_source(), promptplan.SourceError, "the host has no function"),
        (
            'input n list<int> default="[]"; prompt p { user text="{{ n[0] }}" }',
            promptplan.RenderError,
            "0",
        ),
        ('prompt p { budget bytes=2; user text="long" }', promptplan.BudgetError, "2"),
        (GREETING % "a", promptplan.TargetError, "id"),
    ],
)
def test_each_failure_has_its_own_class(load, kdl, expected, words):
    with pytest.raises(promptplan.Error, match=words) as caught:
        load(kdl).assemble_blocking("p").body("anthropic")
    assert type(caught.value) is expected


@pytest.mark.parametrize(
    "options",
    [
        {"sources": {"s": "a value"}},
        {"sources": [len]},
        {"models": {1: len}},
        {"on_reload": Counter().__call__},
        {"clock": 5},
        {"watch": "yes"},
        {"cache_bytes": -1},
        {"cache_bytes": True},
        {"poll": "1s"},
        {"poll": True},
        {"poll": float("nan")},
        {"ledger_max_age": float("inf")},
    ],
)
def test_a_wrong_option_is_named(load, options):
    with pytest.raises(TypeError, match=f"^`{next(iter(options))}.* must be"):
        load(GREETING % "a", **options)


def test_a_built_plan_loads_without_its_project(write, tmp_path):
    plan = tmp_path / "plan.json"
    plan.write_text(promptplan.build(write(GREETING % "built")))
    write("not a project")
    with promptplan.load(plan) as prompts:
        assert (prompts.names(), text(prompts.assemble_blocking("p"))) == (
            ["p"],
            "built",
        )
    with pytest.raises(promptplan.SetupError, match="closed"):
        prompts.run()
    plan.write_text("{")
    with pytest.raises(promptplan.PlanError):
        promptplan.load(plan)


@pytest.mark.anyio
async def test_a_plans_text_loads_with_the_same_options(write):
    plan = promptplan.build(write(one_source()))
    async with promptplan.load_plan(plan, sources={"s": Counter()}) as prompts:
        assert text(await prompts.assemble("p")) == "1"
    with pytest.raises(promptplan.SetupError, match="closed"):
        prompts.run()
    with pytest.raises(promptplan.PlanError):
        promptplan.load_plan("{}")
    with pytest.raises(TypeError, match="the plan must be a string"):
        promptplan.load_plan(write(one_source()))


def test_a_body_warns_of_what_only_a_request_holds(load):
    turn = load("""
        model m api=anthropic id="claude-sonnet-5-5" max-output-tokens=9 { header x-team search }
        tool post
        prompt p model=m { tools post; user text="a" }
    """).assemble_blocking("p")
    request = turn.request("anthropic")
    assert request.headers["x-team"] == "search"
    with pytest.warns(promptplan.RequestWarning) as seen:
        assert turn.body("anthropic") == request.body
    assert [str(it.message) for it in seen][:1] == request.warnings
    assert "`x-team`" in str(seen[1].message)
    with pytest.raises(
        promptplan.NotFoundError, match="unknown API `openai`.*`openai-chat`"
    ):
        turn.body("openai")


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("count", "cause"),
    [
        (lambda _: 1 // 0, ZeroDivisionError),
        (lambda _: "7", TypeError),
        (lambda _: -1, OverflowError),
    ],
)
async def test_a_token_counter_that_fails_fails_the_assembly(load, count, cause):
    prompts = load(
        'prompt p { budget tokens=9 tokenizer=host; user text="a" }',
        token_counter=count,
    )
    with pytest.raises(
        promptplan.SetupError, match="`token_counter` failed"
    ) as awaited:
        await prompts.assemble("p")
    with pytest.raises(promptplan.SetupError) as blocked:
        prompts.assemble_blocking("p")
    assert {type(it.value.__cause__) for it in (awaited, blocked)} == {cause}


def test_a_clock_that_fails_fails_the_run(load):
    with pytest.raises(
        promptplan.SetupError, match="`clock` failed.*must be a datetime"
    ):
        load(GREETING % "a", clock=lambda: 5).run()


def test_a_reload_reaches_new_runs_and_a_broken_one_none(load, write, caplog):
    reloads = queue.Queue()
    prompts = load(GREETING % "one", watch=True, on_reload=reloads.put)
    run = prompts.run()

    write(GREETING % "two")
    assert reloads.get(timeout=PATIENCE).generation == 2
    assert [text(it.assemble_blocking("p")) for it in (run, prompts)] == ["one", "two"]

    write(GREETING % "{{ nothing }}")
    assert reloads.get(timeout=PATIENCE).error.diagnostics[0]["code"] == "unknown-name"
    assert "the last good plan stays" in caplog.text
    assert text(prompts.assemble_blocking("p")) == "two"
    assert isinstance(prompts.status().error, promptplan.CompileError)

    write(GREETING % "three")
    assert reloads.get(timeout=PATIENCE) == prompts.status()
    assert text(prompts.assemble_blocking("p")) == "three"


def test_a_breaking_reload_needs_leave(load, write):
    strict, lax = (
        load(GREETING % "a", allow_breaking_reloads=it) for it in (False, True)
    )
    write('prompt q { user text="a" }')
    with pytest.raises(promptplan.IncompatibleError):
        strict.reload()
    lax.reload()
    assert (strict.names(), lax.names()) == (["p"], ["q"])


def test_a_host_that_holds_its_own_prompts_is_collected(load):
    class Host:
        def __init__(self):
            self.prompts = load(
                one_source(), sources={"s": self.read}, watch=True, on_reload=self.note
            )

        def note(self, status):
            pass

        async def read(self, key):
            return key

    host = Host()
    assert text(host.prompts.assemble_blocking("p")) == "k"
    gone = weakref.ref(host)
    del host
    until(lambda: gc.collect() >= 0 and gone() is None)


def test_a_request_keeps_long_integers_and_maps_tool_names(load):
    engine = load("""
        model m api=anthropic id="claude-haiku-4-5" max-output-tokens=9
        type Listed { name string; description string?; schema json? }
        input listed list<Listed> trust=operator
        input h messages trust=user
        prompt p model=m tool-choice=required { tools from=listed; history h }
    """)
    arguments = {"wei": 25 * 10**30 + 1}
    call = {"type": "tool_use", "id": "a", "name": "eth.pay", "input": arguments}
    result = {"type": "tool_result", "tool_use_id": "a", "content": "Paid."}
    history = [
        {"role": "user", "content": "Pay."},
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [result]},
    ]
    turn = engine.assemble_blocking(
        "p", {"listed": [{"name": "eth.pay"}], "h": history}
    )
    request = turn.request("anthropic")
    sent = request.body["messages"][1]["content"][0]
    assert (sent["input"], request.tool_names[sent["name"]]) == (arguments, "eth.pay")
    assert (turn.tool_choice, turn.tool_changes) == ("required", [])
