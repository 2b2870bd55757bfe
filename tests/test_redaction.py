"""Secrets stay out of what is stored."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taskctl.config.secrets import redactor_for
from taskctl.formats.redaction import Redactor
from taskctl.worker.codex import Codex

TOKEN = "tctl_" + "x-Y_9" * 8 + "abc"


@given(st.lists(st.sampled_from(["abcabd", "abcabdef", "ab", "c", "tc", TOKEN, "\n", " "])), st.data())
def test_a_stream_is_redacted_alike_wherever_it_is_cut(words, data):
    redactor, text = Redactor(["abcabd", "abcabdef", "bdefab"]), "".join(words)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    passed = held = ""
    for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True):
        safe, held = redactor.redact_part(held + text[start:end])
        passed += safe
    assert passed + redactor.redact(held) == redactor.redact(text)
    assert "abcabd" not in passed and TOKEN not in passed


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("OPENAI_API_KEY", 'sk-"é\\1234', "1234"),
        ("PGPASSWORD", "pw1", "pw1"),
        ("npm_config_secret", "lower-case", "lower-case"),
        ("REDIS_URL", "redis://:p%40ssword@cache/0", "ssword"),
        ("SHORT_URL", "postgresql://me:pw1@db/board", "pw1"),
        ("CONNECTION", "host=db password='two words' user=me", "two words"),
        ("DEPLOY_KEY", "-----BEGIN-----\nfirst-line\nsecond-line", "second-line"),
    ],
)
def test_secret_looking_variables_are_hidden_in_plain_text_and_in_json(sqlite_fleet, monkeypatch, name, value, secret):
    monkeypatch.setenv(name, value)
    line = f"{name}={value}"
    assert secret not in redactor_for(sqlite_fleet.config).redact(f"{line} {json.dumps(json.dumps(line))}")


def test_ordinary_values_stay(sqlite_fleet, monkeypatch):
    ordinary = {"MAX_OUTPUT_TOKENS": "unlimited", "TOKEN_LIMIT": "100000", "USE_AUTH": "true", "KEYMAP": "dvorak"}
    for name, value in (ordinary | {"GOOGLE_CREDENTIALS": str(sqlite_fleet.home)}).items():
        monkeypatch.setenv(name, value)
    text = " ".join([*ordinary.values(), str(sqlite_fleet.home)])
    assert redactor_for(sqlite_fleet.config).redact(text) == text


def test_a_failing_transport_leaks_no_url_and_its_words_are_not_for_every_agent(sqlite_fleet):
    fleet = sqlite_fleet
    fleet.script("tell.sh", 'echo "refused: $1 ${2##* } https://chat.example/hooks/in-the-script"; exit 1')
    fleet.configure(
        '[transports.human]\ncommand = ["./tell.sh", "ntfy://in-a-url", "Authorization: Bearer in-a-header"]'
    )
    fleet.call("escalation_trigger", task_id=fleet.task(), reason="Why?", by="coder")
    fleet.cycle()
    [message] = fleet.items("message_query", action="list")
    assert message["last_error"].endswith("refused: [redacted] [redacted] https://chat.example/[redacted]")
    fleet.call("config_set", key="permissions.guest", value="system")
    assert "refused" in str(fleet.call("task_system_health"))
    seen_by_guest = str(fleet.call("task_system_health", by="guest"))
    assert "sending fails" in seen_by_guest and "refused" not in seen_by_guest


def test_a_refused_call_that_is_cut_keeps_no_part_of_its_last_word():
    runner = Codex()
    runner.note_refusal(f"$ curl {'x' * 180} half-of-a-long-secret")
    assert runner.refused_calls == [f"$ curl {'x' * 180} …"]
