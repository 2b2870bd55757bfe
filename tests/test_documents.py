"""YAML and JSON as agents write them."""

import pytest

from taskctl.errors import Invalid
from taskctl.formats.jsonio import loads
from taskctl.formats.yaml_text import parse_yaml

YAML = "tasks:\n  - title: Prix\xa0fixe\n    description: |\n      ```sh\n      \xa0make\n      ```\n"
JSON = '{"tasks": [{"title": "Prix\xa0fixe", "description": "```sh\\n\xa0make\\n```\\n"}]}\n'


@pytest.mark.parametrize("document", [YAML, JSON])
@pytest.mark.parametrize(
    "around",
    [
        "{}",
        "```\n{}```",
        "~~~yaml\n{}~~~\n",
        "Here is the plan:\n\n````json\n{}````\n\nNote: tell me if it needs more.\n",
        "```yaml\n{}```\nRun it with:\n```sh\ntaskctl task plan plan.yaml\n```\n",
    ],
)
def test_a_document_may_be_in_a_markdown_fence(document, around):
    expected = {"tasks": [{"title": "Prix\xa0fixe", "description": "```sh\n\xa0make\n```\n"}]}
    assert parse_yaml(around.format(document), "plan") == expected
    assert parse_yaml(around.format(document).replace("\n", "\r\n"), "plan") == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```yaml\n- a\n```\n```yaml\n- b\n```\n", "has 2 code blocks"),
        ("```yaml\n- a\n- b", "never closed"),
        ("- title: A\n  description: |\n```\n- x\n```\n", "line 1 has a key outside the code block"),
        ("Plan\n\n```yaml\n- title: A\n  title: B\n```\n", "line 5"),
        ("- A\n-\xa0title: B\n", "line 2 has a no-break space"),
        ("- title:\xa0A\n", "line 1 has a no-break space"),
        ("- title: A\n\xa0\xa0priority: 1\n", "line 2 has a no-break space"),
        ("- title: A\n  \xa0priority: 1\n", "line 2 has a no-break space"),
        ('{"title":\xa0"A"}', "column 10 has a no-break space"),
        ('[\n"A",\n// "B"\n]', "line 3, column 1 has a comment"),
        ('/* plan */ ["A"]', "a comment"),
        ("[“A”]", "a curly quote"),
    ],
)
def test_a_slip_is_named(text, cause):
    with pytest.raises(Invalid, match=cause):
        parse_yaml(text, "plan")


def test_a_slip_in_a_call_is_named():
    with pytest.raises(Invalid, match="column 9 has a comment"):
        loads(b'{"a": 1 // one\n}', "The line")
