"""CSV as spreadsheets save it."""

import json

import pytest

CLEAN = "Title,Priority,Due,Estimate\nFix login,high,2027-03-14,90\nWrite docs,low,2027-03-04,1200\n"
EXPECTED = [("Fix login", 2, "2027-03-14T23:59:59Z", 90), ("Write docs", 4, "2027-03-04T23:59:59Z", 1200)]


def load(fleet, text, *options):
    return fleet.json("import", "csv", "-", *options, input=text)


def stored(fleet, *fields):
    rows = sorted(fleet.items("task_query", action="list", fields=["id", *fields]), key=lambda row: row["id"])
    return [tuple(row[name] for name in fields) for row in rows]


def dated(first, second):
    return CLEAN.replace("2027-03-14", first).replace("2027-03-04", second)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("1200", "1.200,00"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "Backlog,,,\nTask,,,\n,,,\n" + CLEAN.replace("\nWrite", "\n,,,\n\nWrite") + "Total,,,1290\n",
        CLEAN.replace("Title,Priority,Due,Estimate", " TASK NAME ,prio,Due-Date,Estimate (min)"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("high", "P2").replace("low", "4.0").replace("90", "1:30").replace("1200", "20h"),
        dated("14/03/2027", "04/03/2027"),
        dated("3/14/27", "3/4/27"),
        dated("14.03.2027", "4.3.2027"),
        dated("14-Mar-27", '"Thursday, March 4, 2027"'),
        CLEAN.replace("1200", "1.2E+03"),
        dated("46460", "46450"),
    ],
)
def test_a_sheet_gives_the_clean_result_however_it_is_saved(sqlite_fleet, text):
    load(sqlite_fleet, text)
    assert stored(sqlite_fleet, "title", "priority", "deadline", "estimated_minutes") == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (dated("05/03/2027", "04/03/2027"), "row 2, column 3 (Due): 05/03/2027 could be day/month or month/day"),
        (dated("14/03/2027", "03/14/2027"), "row 3, column 3 (Due): the column mixes"),
        (dated("2027-02-30", ""), "row 2, column 3 (Due): day"),
        ('Notes\n\nTitle,Estimate\n"Two\nlines",5\nNext,perhaps\n', "row 5, column 2 (Estimate): 'perhaps'"),
        ("Title,Status\n,open\n", "row 2, column 1 (Title): the title is empty"),
        ("Title,Status\nFix a, b,open\n", "row 2, column 3: the row has more cells"),
        ('Title,Status\n"Unclosed,open\nNext,open\n', "row 2: a quote is unclosed"),
        ("ID,Title\n1,a\n1,b\n", "row 3, column 1 (ID): row 2 has the same id"),
        ("Title,After\nSame,\nSame,\nLast,Same\n", "row 4, column 2 (After): 2 rows have the title"),
        ("Colour,Size\nred,3\n", "header with a title column"),
        ("", "stdin is empty"),
        ("Title\nCafé\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_an_error_names_its_place_and_nothing_is_kept(sqlite_fleet, text, cause):
    result = sqlite_fleet.cli("import", "csv", "-", input=text)
    assert result.exit_code == 2
    assert cause in json.loads(result.stderr)["error"]["message"]
    assert stored(sqlite_fleet, "title") == []


def test_options_settle_what_the_sheet_cannot(sqlite_fleet):
    sqlite_fleet.call("config_set", key="timezone", value="Europe/Paris")
    text = "Tâche;Échéance;Hours\nCafé;05/03/2027 09:30;Ohio\n".encode("cp1252")
    options = ["--map", "Tâche=title", "--map", "échéance=due", "--date-order", "dmy", "--encoding", "cp1252"]
    assert "--map Hours=extra" in sqlite_fleet.cli("import", "csv", "-", *options, input=text).stderr
    load(sqlite_fleet, text, *options, "--map", "Hours=extra")
    assert stored(sqlite_fleet, "title", "deadline", "metadata") == [
        ("Café", "2027-03-05T08:30:00Z", {"Hours": "Ohio"})
    ]


def test_links_comments_tags_and_unknown_columns(fleet):
    report = load(
        fleet,
        "Key,Summary,Parent,Blocked by,Labels,Labels,Comment,Comment,Sprint,Hours\n"
        'A-1,Build,A-3,"a-2; #A-3",ui,"web, api",First,Second,7,"1,5"\n'
        "A-2,Design,,A-9,,,,,,\n"
        'A-3,"Plan, then agree",,,,,,,,\n'
        'A-4,Ship,Build,"Plan, then agree",,,,,,\n',
    )
    build = fleet.get(1)
    assert (build["parent_task_id"], build["tags"], build["estimated_minutes"]) == (3, ["ui", "web", "api"], 90)
    assert [edge["title"] for edge in build["dependencies"]] == ["Design", "Plan, then agree"]
    assert [comment["content"] for comment in build["comments"]] == ["First", "Second"]
    assert build["metadata"] == {"Sprint": "7", "Key": "A-1"}
    assert (fleet.get(4)["parent_task_id"], fleet.get(4)["dependencies"][0]["depends_on_task_id"]) == (1, 3)
    assert [note["where"] for note in report["notes"]] == [["Sprint"], ["row 3: A-9"]]


def test_an_accent_is_the_same_in_either_unicode_form(sqlite_fleet):
    load(sqlite_fleet, "Title,Owner,After\nCafé,Zoé,\nNext,Zoe\u0301,CAFE\u0301\n")
    assert stored(sqlite_fleet, "assigned_to_agent") == [("Zoé",), ("Zoé",)]
    assert sqlite_fleet.get(2)["is_blocked"]


def test_a_repeat_is_known_but_like_rows_and_other_sheets_are_not(sqlite_fleet):
    counts = [
        load(sqlite_fleet, text)["imported"]["tasks"]
        for text in ("Title\nCall\nCall\n", "Title\nNew\nCall\nCall\n", "ID,Title\n1,One\n", "ID,Title\n1,Other\n")
    ]
    assert counts == [2, 1, 1, 1]


def test_a_project_can_be_named_for_all_of_a_sheet(sqlite_fleet):
    report = load(sqlite_fleet, "Title,Project\nShip,Spring sale\n", "--project", "Shop")
    assert stored(sqlite_fleet, "project", "category") == [("shop", "Spring sale")]
    assert "no project shop" in report["afterwards"][-1]


def test_our_own_csv_comes_back(sqlite_fleet, make_fleet):
    sqlite_fleet.task("=SUM(A1)", priority=1, tags=["-x", "b"], deadline="2027-05-01T10:00", requires=["gpu"])
    sqlite_fleet.call("task_update", task_id=1, project="shop", reviewer="lead")
    sqlite_fleet.task('Say "hi", 世界', parent_task_id=1, assigned_to_agent="coder", check="tests", category="None")
    sqlite_fleet.status(sqlite_fleet.task("Over", description="Two\nlines", metadata={"a": [1]}), "done", note="Fine")
    text = sqlite_fleet.cli("task", "list", "--csv").stdout
    assert "'=SUM(A1)" in text
    assert load(sqlite_fleet, text)["already_here"] == {"tasks": 3}
    with make_fleet("sqlite") as other:
        assert load(other, text, "--ready")["notes"] == []
        assert other.cli("task", "list", "--csv").stdout == text


@pytest.mark.parametrize(
    ("sheet", "expected"),
    [
        ("Title,Stage,Kind\nShip a,Open,Bug\nShip b,Done,Task\n", [("Ship a", None), ("Ship b", None)]),
        ("What,Who,Kind\nShip a,coder,Bug\nShip b,coder,Task\n", "no title column"),
        ("Stage,Kind\nOpen,Bug\nDone,Task\n", "no title column"),
        ("```csv\nTask,Done\nShip a,no\n```\n", [("Ship a", None)]),
        ("Title,Check\nShip a,x\n", "a tick"),
        ("Title,Estimate\nShip a,0.5\n", "under a minute"),
        ("Summary,Issue key,Issue id,Parent id\nEpic,A-1,100,\nStory,A-2,101,100\n", [("Epic", None), ("Story", 1)]),
    ],
)
def test_cells_are_not_taken_for_what_they_only_resemble(sqlite_fleet, sheet, expected):
    result = sqlite_fleet.cli("import", "csv", "-", input=sheet)
    imported = [(task["title"], task["parent_task_id"]) for task in sqlite_fleet.items("task_query", action="list")]
    assert (expected in result.stderr and not imported) if isinstance(expected, str) else imported == expected
