import os
import subprocess
import sys

from support import REPOSITORY


def test_the_social_agent_ranks_its_pool_by_meaning_and_clears_what_it_saw():
    example = REPOSITORY / "bindings/python/examples/social_agent.py"
    keyless = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("ANTHROPIC_")
    }
    done = subprocess.run(
        [sys.executable, example],
        capture_output=True,
        text=True,
        env=keyless,
        check=False,
    )
    assert done.returncode == 0, done.stderr

    def after(label):
        return [
            line.split(": ")[1].split()[0]
            for line in done.stdout.splitlines()
            if label in line
        ]

    assert after("nearest strangers") == ["@gauge.example", "@lexer.example"]
    assert after("incidents shown") == ["incident-1", "none"]
    assert done.stdout.count("approves `post`") == 2
    assert "6 requests read" in done.stdout
    assert "`incidents` changed" in done.stdout
