import random
import string

import pytest

from orchestra.core.secrets.credential_detection import credentials_in, marked_credentials_in

GITHUB = "ghp_" + "a1B2" * 9


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("run the migration, the db password is Tq7vXm2Lp9Rz", "Tq7vXm2Lp9Rz"),
        ("The password is hunter2.", "hunter2"),
        ("the password for the staging db is summer2030, go", "summer2030"),
        ("I changed the password to `p@ss.w0rd`", "p@ss.w0rd"),
        ("**Password:** letmein99", "letmein99"),
        ("the passphrase is 'plum tree ladder'", "plum tree ladder"),
        ("password: correct-horse-battery-staple", "correct-horse-battery-staple"),
        ("PGPASSWORD=s3cretpw psql", "s3cretpw"),
        ('{"api_key": "9f86d081884c7d659a2feaa0c55ad015"}', "9f86d081884c7d659a2feaa0c55ad015"),
        ("export STRIPE_SECRET=abc123def456", "abc123def456"),
        ("curl -H 'Authorization: Bearer 7c1f00aa93be'", "7c1f00aa93be"),
        ("数据库密码是abc12345，请迁移", "abc12345"),
        (f"use {GITHUB}.", GITHUB),
        ("(sk-ant-api03-aaaabbbbccccdddd1)", "sk-ant-api03-aaaabbbbccccdddd1"),
        ("id AKIAABCDEFGHIJKLMNOP", "AKIAABCDEFGHIJKLMNOP"),
        ("postgres://app:w1nter%21now@db.example.com/app", "w1nter!now"),
        ("postgres://postgres:postgres@localhost/app", "postgres:postgres@"),
        ("https://example.com/export?token=ab12cd34ef56&page=2", "ab12cd34ef56"),
        ("https://hooks.example.com/services/T01/B02/aaaabbbbccccdddd", "aaaabbbbccccdddd"),
        ("log in as admin with Xk4mQ9vLp2Zw", "Xk4mQ9vLp2Zw"),
        ("try S3cr3t!pass", "S3cr3t!pass"),
        (f"-----BEGIN OPENSSH PRIVATE KEY-----\n{'b3Bl' * 9}\n-----END OPENSSH PRIVATE KEY-----", "b3Bl" * 9),
    ],
)
def test_a_credential_is_found_whole_and_alone(text, secret):
    assert credentials_in(text) == [secret]


@pytest.mark.parametrize(
    "text",
    [
        "here is my config, docker-compose.yml",
        "the password is wrong, and the token is expired. The key is performance",
        "the password is in config/database.yml; password: $DB_PASSWORD; token = os.environ['TOKEN']",
        "the secret is docker-compose.yml and the key is src/orchestra2/app.py",
        "the primary key is customer_id2, the key: created_at, sort key is getUserById",
        "revert 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b and 123e4567-e89b-12d3-a456-426614174000",
        "OAuth2ClientFactory, iPhone15ProMax, ResNet50V2, Llama-3.1-8B-Instruct, 2030-01-01T10:00:00Z",
        "see https://docs.example.com/d/1BxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs74/edit and Ada.L0velace@example.com",
        "the key is ed25519, the ticket key is PROJ-1234, and pin to v1.2.3",
        "the tests pass python3.11 now; password reset flow; task-runner-for-the-nightly-builds",
        "my password is read-only, the password was changed!",
    ],
)
def test_ordinary_writing_has_none(text):
    assert credentials_in(text) == []


def test_a_question_says_that_its_answer_is_a_password():
    assert credentials_in("hunter2", question="Which password?") == ["hunter2"]
    assert credentials_in("python3", question="Which interpreter?") == []
    assert credentials_in("staging", question="Which password?") == []


def test_a_files_checksums_are_no_credentials():
    text = 'integrity = "sha512-Xk4mQ9vLp2ZwTq7vXm2Lp9Rz"\r\nDB_PASSWORD=s3cretpw\r\n'
    assert list(marked_credentials_in(text)) == ["s3cretpw"]


def test_nearly_every_generated_secret_is_found_with_no_label():
    chance = random.Random(1)
    secrets = ["".join(chance.choices(string.ascii_letters + string.digits, k=24)) for _ in range(500)]
    assert sum(credentials_in(f"use {secret} there") == [secret] for secret in secrets) > 450
