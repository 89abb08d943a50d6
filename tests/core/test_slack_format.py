"""The payloads have the fields of Slack's published types, and of what Alertmanager and Grafana send."""

import json

import pytest

from orchestra.core.webhooks.bodies import read_post


def lines(**message):
    return read_post(json.dumps(message).encode(), {"content-type": "application/json"}).text.split("\n")


def plain(text):
    return {"type": "plain_text", "text": text, "emoji": True}


def section(*elements):
    return {"type": "rich_text_section", "elements": list(elements)}


def test_an_alert_of_alertmanager_keeps_its_buttons_and_footer():
    attachment = {
        "title": "[FIRING:1] DiskFull",
        "title_link": "https://am.example/#/alerts",
        "text": "db-1 is at 98%",
        "fallback": "[FIRING:1] DiskFull | https://am.example/#/alerts",
        "callback_id": "",
        "fields": [{"title": "Severity", "value": "page", "short": False}],
        "actions": [{"type": "button", "text": "Runbook", "url": "https://wiki.example/disk", "style": "primary"}],
        "footer": "Prometheus <https://prom.example|eu-1>",
        "color": "danger",
        "mrkdwn_in": ["fallback", "pretext", "text"],
    }
    assert lines(channel="#ops", username="Alertmanager", attachments=[attachment]) == [
        "[FIRING:1] DiskFull (https://am.example/#/alerts)",
        "db-1 is at 98%",
        "Severity",
        "page",
        "Runbook (https://wiki.example/disk)",
        "Prometheus eu-1 (https://prom.example)",
    ]


def test_an_alert_of_grafana_keeps_its_picture_and_a_fallback_that_says_more():
    attachment = {"title": "Latency", "text": "", "fallback": "Latency is 3 s", "image_url": "https://g.example/a.png"}
    attachment |= {"footer": "Grafana v12", "footer_icon": "https://g.example/icon.png", "ts": 1, "pretext": "<!here>"}
    expected = ["<!here>", "Latency", "https://g.example/a.png", "Grafana v12", "Latency is 3 s"]
    assert lines(attachments=[attachment], blocks=None) == expected


def test_blocks_keep_their_accessories_menus_pictures_and_tables():
    button = {"type": "button", "text": plain("Open"), "url": "https://a.example/1", "action_id": "open"}
    menu = {"type": "overflow", "options": [{"text": plain("Mute"), "url": "https://a.example/2", "value": "1h"}]}
    picture = {"type": "image", "image_url": "https://a.example/3", "alt_text": "A graph"}
    table = {"type": "table", "rows": [[{"type": "raw_text", "text": cell} for cell in ("db-1", "98%")]]}
    blocks = [
        {"type": "section", "text": plain("Down"), "fields": [plain("eu")], "accessory": button},
        {"type": "divider"},
        {"type": "actions", "elements": [menu]},
        {"type": "context", "elements": [picture, {"type": "mrkdwn", "text": "<mailto:a@example.com|Ada>"}]},
        table,
    ]
    assert lines(blocks=blocks) == [
        *("Down", "eu", "Open (https://a.example/1)", "Mute (https://a.example/2)", "1h"),
        *("A graph", "https://a.example/3", "Ada (mailto:a@example.com)", "db-1 | 98%"),
    ]


def test_rich_text_runs_on_in_its_lines():
    first = section(
        {"type": "emoji", "name": "fire"},
        {"type": "text", "text": " a &amp; b, ", "style": {"bold": True}},
        {"type": "user", "user_id": "U1"},
        {"type": "text", "text": " see "},
        {"type": "link", "url": "https://a.example", "text": "this"},
    )
    items = {"type": "rich_text_list", "style": "bullet", "elements": [section({"type": "broadcast", "range": "here"})]}
    found = lines(blocks=[{"type": "rich_text", "elements": [first, items]}])
    assert found == [":fire: a &amp; b, <@U1> see this (https://a.example)", "<!here>"]


def test_an_unknown_field_is_kept_with_its_name():
    block = {"type": "new", "title": plain("Deploy"), "status": "failed", "sources": [{"url": "https://a.example"}]}
    assert lines(blocks=[block]) == ["Deploy", "status: failed", "sources: https://a.example"]


@pytest.mark.parametrize("message", [{"text": {"type": "disk", "free": 0}}, {"channel": "sms", "username": "ada"}])
def test_json_that_only_resembles_a_slack_message_arrives_whole(message):
    assert json.loads("\n".join(lines(**message))) == message
