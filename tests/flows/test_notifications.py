import pytest
from prefect.blocks.notifications import MattermostWebhook

from benchmarks.servers import HOST
from odlib.tasks import reporting
from odlib.tasks.reporting import notify


@pytest.fixture
def logged(caplog, monkeypatch):
    monkeypatch.setattr(reporting.log, "handlers", [caplog.handler])
    monkeypatch.setattr(reporting.log, "propagate", False)
    return lambda: [each.getMessage() for each in caplog.records if each.name == reporting.log.name]


def mattermost(inbox):
    """Like Slack's and most others, this block sends through Apprise, which raises nothing unless it is asked to."""
    MattermostWebhook(hostname=HOST, port=inbox.server_port, token="s3cret").save("team", overwrite=True)
    return "mattermost-webhook/team"


@pytest.mark.parametrize("save_block", [mattermost, lambda inbox: inbox.save_block()])
def test_a_refused_notification_is_logged_without_its_address(prefect_server, inbox, logged, save_block):
    block = save_block(inbox)
    notify(block, "Drift", "Drift in postgresql://odlib:Zq7@db/cards")
    assert "Drift in postgresql://odlib:***@db/cards" in inbox.messages[0] and logged() == []

    inbox.status = 404
    notify(block, "Drift", "Drift again")
    assert logged() == [f"The notification was not sent: {block} got the answer 404. Check its address."]


def test_a_job_without_a_block_sends_nothing_and_a_wrong_one_is_logged(prefect_server, logged):
    notify(None, "Drift", "Drift")
    assert logged() == []
    notify("slack-webhook/absent", "Drift", "Drift")
    assert "no notification block 'slack-webhook/absent'" in logged()[0]
