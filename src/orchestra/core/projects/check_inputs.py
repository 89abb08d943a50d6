"""Recognises the files that decide what a check tests: tests, test runners' settings and CI settings.

A commit can pass by weakening those, so its card points them out. The rules go by path alone.
"""

import re
from collections.abc import Iterable
from fnmatch import translate

# Each pattern is matched against the path in lower case. These are folders at any depth.
_FOLDERS = """
    test tests spec specs testing testdata test-data test_data testsuite testsuites e2e cypress fixtures __tests__
    __test__ __mocks__ __snapshots__ __fixtures__ *[._-]test *[._-]tests *.unittests *.integrationtests unittest
    unittests androidtest commontest jvmtest integrationtest testfixtures step_definitions
    .ci ci .circleci .buildkite .woodpecker .teamcity .azure-pipelines .husky
"""
_AT_THE_ROOT = re.compile(r"(\.(github|gitea|forgejo)/(workflows|actions)|\.gitlab/ci|\.gitlab-ci|t)/")
_FILES = """
    test tests test.* tests.* test[_-]* tests[_-]* *[._-]test *[._-]tests *[._-]test.* *[._-]tests.* *[._-]spec.*
    *_unittest.* *_suite.erl runtests* *.cy.* *.e2e.* *.snap *.feature *.bats *.tftest.hcl *.golden
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py setup.cfg pyproject.toml
    .coveragerc package.json deno.json deno.jsonc bunfig.toml jest.config.* jest.setup.* setuptests.* vitest.*
    vite.config.* playwright.config.* cypress.config.* karma.conf.* ava.config.* wdio.conf.* .mocharc* .nycrc* .c8rc*
    phpunit.xml* phpunit.dist.xml composer.json .rspec rakefile pom.xml build.gradle build.gradle.kts build.sbt
    testng.xml nextest.toml *.runsettings *.xctestplan dart_test.yaml mix.exs cmakelists.txt makefile gnumakefile
    justfile .justfile taskfile.yml taskfile.yaml codecov.yml .codecov.yml .pre-commit-config.yaml
    *.gitlab-ci.yml *.gitlab-ci.yaml .travis.yml .drone.yml .woodpecker.y*ml .cirrus.yml jenkinsfile* appveyor.yml
    .appveyor.yml azure-pipelines*.y*ml bitbucket-pipelines.yml cloudbuild.y*ml buildspec.yml
"""
_FOLDER, _FILE = (re.compile("|".join(map(translate, names.split()))) for names in (_FOLDERS, _FILES))
# In these names only the capital letter tells `LoginTest.java` from `Latest.java`.
_CAPITALISED = re.compile(r"(^|/)Test[A-Z][^/]*$|[a-z0-9](Tests?|Spec|IT|TestCase)\.\w+$|(?<=[a-zA-Z0-9])Tests/")


def check_inputs(paths: Iterable[str], commands: Iterable[str] = ()) -> list[str]:
    """Returns the paths that are tests or their settings, or that one of the project's own commands names."""
    named = {word.removeprefix("./") for command in commands for word in re.split(r"""[\s;&|()<>'"=]+""", command)}
    return [path for path in paths if path in named or _is_check_input(path)]


def _is_check_input(path: str) -> bool:
    *folders, name = path.lower().split("/")
    if _AT_THE_ROOT.match(path) or _CAPITALISED.search(path):
        return True
    return bool(_FILE.match(name)) or any(map(_FOLDER.match, folders))
