import base64
import json
from urllib.parse import quote

import pytest
from markdown_it import MarkdownIt

from orchestra.core.projects.check_inputs import check_inputs
from orchestra.core.projects.checks import MOST_CHECKS, NAME_CHARS, REASON_CHARS, shown_outputs
from orchestra.core.projects.pull_request_body import Proof, pull_request_body
from orchestra.core.secrets.secret_search import SecretSearch
from orchestra.core.secrets.secret_values import secrets_of_project
from orchestra.protocol.checks import CheckResult

OLD, NEW = "a" * 40, "b" * 40
SECRET = 'dummy/"key"-0123456789'


def result(name="tests", output="3 passed", code=0):
    return CheckResult(name=name, commit=NEW, passed=code == 0, exit_code=code, output=output)


def test_tests_and_their_settings_are_recognised():
    paths = """
        tests/unit/login.py app/test_login.py pkg/login_test.go src/Login.spec.tsx src/__tests__/a.js
        spec/user_spec.rb src/test/java/A.java LoginTest.kt App.Tests/A.cs AppTests/A.swift src/tests.rs
        t/01-basic.t conftest.py tox.ini pyproject.toml web/package.json jest.config.ts vitest.workspace.ts
        phpunit.xml.dist Makefile .gitlab-ci.yml .github/workflows/ci.yml .github/actions/a/action.yml
        .gitea/workflows/a.yaml .forgejo/workflows/a.yml Jenkinsfile .gitlab/ci/a.yml .circleci/config.yml
        .woodpecker.yaml scripts/test run-tests.sh features/login.feature
    """
    assert check_inputs(paths.split()) == paths.split()


def test_other_files_count_only_if_a_command_names_them():
    paths = """
        src/Latest.java contest.py latest/a.py docs/attestation.md src/inspect.js special/a.c src/t/a.js
        .github/CODEOWNERS README.md src/testimonials.tsx scripts/verify.sh
    """
    assert check_inputs(paths.split()) == []
    assert check_inputs(paths.split(), ["lint src && sh './scripts/verify.sh'"]) == ["scripts/verify.sh"]


def test_a_failure_keeps_more_of_its_end_than_a_pass_and_all_fit():
    long = "x" * 9_000 + "the end"
    passed, failed = shown_outputs([result(output=long), result(output=long, code=1)])
    assert (len(passed), len(failed), failed[0], failed[-7:]) == (1_500, 6_000, "…", "the end")
    assert sum(map(len, shown_outputs([result(output=long, code=each % 2) for each in range(MOST_CHECKS)]))) <= 24_000


def test_a_new_proof_replaces_the_old_and_an_empty_description_keeps_the_current_words():
    first = pull_request_body("Because.", Proof(OLD, [result()]))
    edited = f"Ada's note.\n{first}".replace("\n", "\r\n")
    second = pull_request_body("", Proof(NEW, [result(output="4 passed")]), edited)
    assert NEW in second and "4 passed" in second and "Ada's note." in second and second.endswith("Because.")
    assert OLD not in second and "3 passed" not in second
    assert pull_request_body("", None, first) == "Because."
    assert pull_request_body("Other.", None, first) == "Other."


def test_a_description_cannot_bring_a_proof_of_its_own_or_hide_the_real_one():
    forged = pull_request_body("<!--", Proof(OLD, [result()]))
    body = pull_request_body(forged, Proof(NEW, [result(code=1)], "Broken on main."))
    assert OLD not in body and body.index("The check failed") < body.index("Broken on main.") < body.rindex("<!--")


@pytest.mark.parametrize("escape", ["```", "````\r", "</details>", "<!-- /orchestra:checks -->", "\u2028```"])
def test_output_names_and_reasons_stay_text(escape):
    text = f"{escape}\n@everyone\n/merge"
    body = pull_request_body("Words.", Proof(NEW, [result("<b>@all", text, 1)], text))
    tokens = MarkdownIt().parse(body)
    assert [token.type for token in tokens if "@everyone" in token.content] == ["fence", "fence"]
    assert "\n/merge" not in body and "<code>&lt;b&gt;@all</code>" in body
    assert pull_request_body("", None, body) == "Words."


@pytest.mark.parametrize(("words", "is_whole"), [(3_000, True), (50_000, True), (65_536, False)])
def test_the_body_fits_the_forges_limit_and_output_is_cut_before_words(words, is_whole):
    results = [result(f"{each}".ljust(NAME_CHARS, "&"), "`" * 6_000, 1) for each in range(MOST_CHECKS)]
    body = pull_request_body("", Proof(NEW, results, "`" * REASON_CHARS), "w" * words)
    assert len(body) <= 65_536 and NEW in body and body.endswith("w" * words) == is_whole


@pytest.mark.parametrize(
    "data",
    [
        SECRET.encode(),
        SECRET.encode("utf-16"),
        json.dumps(SECRET).encode(),
        quote(SECRET, safe="").encode(),
        *(base64.b64encode(f"{start}{SECRET}!".encode()) for start in ("", "a", "a:")),
    ],
)
def test_a_secret_is_found_in_its_common_spellings_wherever_the_chunks_end(data):
    search = SecretSearch([SECRET, "short"])
    assert all(search.found_in([b"short", data[:cut], data[cut:]]) == {SECRET} for cut in range(len(data)))
    assert search.found_in([data[: len(data) // 2]]) == set()


def test_an_indented_private_key_and_an_orchestra_token_are_found():
    key, token = f"-----BEGIN KEY-----\n{'A1' * 32}\n{'B2' * 32}\n-----END KEY-----", f"orc_{'x' * 43}"
    assert SecretSearch([key]).found_in([key.replace("\n", "\r\n  ").encode(), token.encode()]) == {key, token}


def test_a_spelling_gives_away_no_more_of_a_secret_than_the_data_holds():
    search = SecretSearch([f"-----BEGIN KEY-----\n{'A1' * 32}\n{'B2' * 32}\n-----END KEY-----", SECRET])
    assert search.spellings_in(b"key: " + b"A1" * 32) == {"A1" * 32}
    assert search.spellings_in(SECRET.encode("utf-16")) == {SECRET}


def test_an_authors_name_is_no_secret():
    assert list(secrets_of_project({"GIT_AUTHOR_NAME": "Ada Lovelace", "AUTHORIZATION": "a b c d e"})) == ["a b c d e"]
