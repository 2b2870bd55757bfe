from datetime import UTC, datetime
from types import MappingProxyType
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from taskctl.formats import limits
from taskctl.formats.paths import MISSING, lookup
from taskctl.formats.templates import Template, only_variables, quoted, render, spelled

VARIABLES = {
    "name": "Ada",
    "blank": "",
    "null": None,
    "zero": 0,
    "off": False,
    "sly": "{{name}}",
    "when": datetime(2027, 3, 4, 9, tzinfo=UTC),
    "commits": [{"id": "a1", "files": ["x", "y"]}, {"id": "b2", "files": []}],
    "labels": MappingProxyType({"app.kubernetes.io/name": "web", "X-Team": "ops"}),
}


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("Hi {{ name }}!", "Hi Ada!"),
        ("[{{absent}}{{null}}{{name.inner}}{{commits.9.id}}]", "[]"),
        ("{{commits.0.id}} of {{commits.length}}", "a1 of 2"),
        ("{{labels.app.kubernetes.io/name}} {{labels.X-Team}}", "web ops"),
        ("{{zero}} {{off}} {{when}} {{commits.0.files}}", '0 false 2027-03-04T09:00:00Z ["x","y"]'),
        ('{{absent || null || blank || name || "x"}}', "Ada"),
        ("{{zero || 'none'}} {{absent || 3}}", "0 3"),
        (r'{{absent || "a || b }} \"c\""}}', 'a || b }} "c"'),
        ('{{name ? "yes" : "no"}} {{off?"yes":"no"}} {{absent ? 1 : name}}', "yes no Ada"),
        ("{{sly}} {{absent || sly}}", "{{name}} {{name}}"),
        ('{"a":{"b":{{zero}}}} {{"{{"}}', '{"a":{"b":0}} {{'),
        ("{{#each commits}}{{@number}}.{{value.id}}({{@index}},{{name}}) {{/each}}", "1.a1(0,Ada) 2.b2(1,Ada) "),
        ("{{#each commits}}{{#each value.files}}{{value}}{{/each}}{{value.id}};{{/each}}", "xya1;b2;"),
        ("{{#each absent}}x{{/each}}{{#each labels}}{{value}} {{/each}}", "web ops "),
        ("{{commits.*.id}} {{commits.*.files.* | join}} {{name.*}}", '["a1","b2"] x,y '),
        ("{{#each commits}}{{id}}{{#each files}}{{id}}{{name}}{{/each}};{{/each}}", "a1a1Adaa1Ada;b2;"),
        ('{{name == "Ada" ? blank || zero : "no"}} {{absent || zero == 1 ? "yes" : "no"}}', "0 no"),
        ("{{[labels.X-Team]}} {{[it's {a] || when | integer}} {{name | integer}}", "ops 2027 "),
        ("{{name.__class__}}{{when.year}}", ""),
    ],
)
def test_renders(template, expected):
    assert render(template, VARIABLES) == expected


def test_names_each_gap_once_and_none_that_a_fallback_filled():
    missing = []
    render('{{a}}{{a}}{{null}}{{b || "x"}}{{c ? "y" : "n"}}{{#each d}}{{/each}}{{name}}', VARIABLES, missing=missing)
    assert missing == ["a", "null", "d"]


def test_lookup_tells_null_from_missing():
    assert lookup(VARIABLES, "null") is None
    assert lookup(VARIABLES, "labels.app") is MISSING


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("Hi {{name", "closing"),
        ('{{name || "x}}', "closing"),
        ("{{}}", "not understood"),
        ("{{name ||}}", "not understood"),
        ('{{name ? "yes"}}', "not understood"),
        ("{{#if name}}x{{/if}}", "not understood"),
        ("{{commits[0].id}}", "not understood"),
        ("{{name || “x”}}", "straight quotes"),
        ("{{First Name}}", r"\[First Name\]"),
        ("{{name | upper}}", "not a filter"),
        ("{{a..b}}", "empty part"),
        ("{{#each commits}}", "lacks its"),
        ("{{/each}}", "has no"),
        ("{{#each a}}" * 9 + "{{/each}}" * 9, "limit of 8"),
    ],
)
def test_bad_syntax_is_refused_with_its_cause(template, cause):
    with pytest.raises(ValidationError, match=cause):
        TypeAdapter(Template).validate_python(template)


def test_unknown_variables_are_refused_with_the_nearest():
    adapter = TypeAdapter(Annotated[Template, only_variables("date", "tags")])
    assert adapter.validate_python("{{#each tags}}{{value}} {{date}}{{/each}}")
    with pytest.raises(ValidationError, match="Did you mean date"):
        adapter.validate_python('{{tags ? dat : "x"}}')


def test_output_and_work_are_bounded():
    variables = {"items": list(range(1000)), "big": "é\x00" * 100_000}
    assert render("{{#each items}}" * 8 + "{{/each}}" * 8, variables) == ""
    text = render("{{#each items}}{{#each items}}{{big}}{{/each}}{{/each}}", variables)
    assert limits.TEXT_BYTES - 4 < len(text.encode()) <= limits.TEXT_BYTES
    assert "\x00" not in text
    assert len(render("{{#each items}}x{{items.*.absent | join}}{{/each}}", variables)) < 250


@given(st.text(min_size=1, max_size=20).filter(lambda key: not {".", "*"} & set(key)), st.text(max_size=20))
def test_any_key_and_any_text_can_be_written(key, text):
    assert render("{{" + spelled(key) + "}}{{" + quoted(text) + "}}", {key: "v"}) == "v" + limits.storable(text)


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(st.lists(st.sampled_from(["{{", "}}", "{", "name", '"', "||", "?", ":", " ", ".", "#each ", "/each", "\\"])))
def test_whatever_is_accepted_renders(parts):
    try:
        template = TypeAdapter(Template).validate_python("".join(parts))
    except ValidationError:
        return
    assert "Ada" not in render(template, {})
    assert "name" in template or render(template, VARIABLES) == render(template, {})
