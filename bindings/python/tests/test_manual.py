"""The manual's examples run, and do what it says."""

import asyncio
import re

import pytest
from adapter_support import script
from meaning import meaning
from support import REPOSITORY, python


def examples(page, language):
    text = (REPOSITORY / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def enter_project(page, name, tmp_path, monkeypatch):
    (folder := tmp_path / "prompts" / name).mkdir(parents=True)
    (folder / "main.kdl").write_text(examples(page, "kdl")[0], encoding="utf-8")
    monkeypatch.chdir(tmp_path)


def test_the_first_example(tmp_path, monkeypatch):
    enter_project("python.md", "support", tmp_path, monkeypatch)
    assert "<tickets>\\n- Lost my key, open for 0s\\n</tickets>" in python(
        examples("python.md", "python")[0]
    )


@pytest.mark.parametrize(("typed", "result"), [("y", "Sent."), ("n", "declined")])
def test_the_tool_loop_asks_before_it_mails_a_stranger(
    typed, result, provider, tmp_path, monkeypatch
):
    enter_project("hosts.md", "shop", tmp_path, monkeypatch)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
    mail = ("mail", {"to": "eve@b.example", "body": "Hi"})
    provider.script = script(("order", {"id": "7"}), mail, "It has shipped.")

    keyboard = f"import io, sys; sys.stdin = io.StringIO({typed!r})\n"
    printed = python(keyboard + examples("hosts.md", "python")[0])
    assert re.fullmatch(r"Approve .*eve@b.example.* \[y/N] It has shipped.\n", printed)
    (last,) = provider.bodies[-1]["messages"][-1]["content"]
    assert result in str(last["content"]) and last["cache_control"]


def test_a_moved_block_differs_only_where_data_forges_a_header(
    tmp_path, monkeypatch, caplog
):
    enter_project("migrating.md", "agent", tmp_path, monkeypatch)
    host = {}
    exec("".join(examples("migrating.md", "python")[:2]), host)  # noqa: S102

    def differs(*states):
        caplog.clear()
        relays = [{"host": "a.example", "state": state} for state in states]
        asyncio.run(host["compared"](host["relays_block"](relays), {"relays": relays}))
        return "the prompts differ" in caplog.text

    assert [differs(), differs("up", "a < b"), differs("[KNOWN RELAYS]")] == [
        False,
        False,
        True,
    ]


def test_the_rollout_has_two_arms(tmp_path, monkeypatch):
    enter_project("tracing.md", "billing", tmp_path, monkeypatch)
    arms = [
        line.split()
        for line in python(examples("tracing.md", "python")[0]).splitlines()
    ]
    assert len({version for version, *_ in arms}) == 2
    assert sum(int(requests) for _, requests, _ in arms) == 8


@pytest.mark.parametrize("page", ["pydantic-ai.md", "langchain.md", "openai-agents.md"])
def test_each_frameworks_example(page, provider, tmp_path, monkeypatch):
    enter_project("frameworks.md", "shop", tmp_path, monkeypatch)
    for company in ("ANTHROPIC", "OPENAI"):
        monkeypatch.setenv(f"{company}_BASE_URL", provider.url)
        monkeypatch.setenv(f"{company}_API_KEY", "test")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "true")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    provider.script = script(("order", {"id": "7"}), "It has shipped.", "Any time.")
    assert python(examples(page, "python")[0]) == "Any time.\n"
    tool, system, *turns = meaning(provider.bodies[-1])
    assert tool.content[:2] == ("order", "Look up an order.")
    assert system.content == ("You help with orders.\n\n<customer>\nAda\n</customer>",)
    assert turns[2].content == ("call_1", "Order 7 has shipped.")
    assert turns[-1].content == ("Thanks.",) and turns[-1].mark
