"""From a caller's bad rating to a promoted version: two replicas, a record, MLflow, DVC and git, all real."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import requests
from scipy.stats import binom

from tests.servers import txst_serve, wait_until
from tests.support import edit_settings
from tests.team import start_team
from txst.ops.workspace import git
from txst.ops.workspace.yaml_files import read_yaml

pytestmark = pytest.mark.usefixtures("warm")

WANTED, SHARE = "stained glass", 0.35
HOSTILE = '<img src=x onerror="document.title=1"> \x1b[31m $(touch x)'


class Callers:
    def __init__(self, replicas):
        self.replicas, self.session, self.failures = replicas, requests.Session(), Counter()

    def ask(self, number, phrase="hello", key=None):
        url, headers = self.replicas[number % 2].url, {"X-Txst-Caller": key} if key else {}
        reply = self.session.post(f"{url}/invocations", json={"instances": [{"phrase": phrase}]}, headers=headers)
        self.failures.update([] if reply.ok else [(reply.headers["X-Txst-Version"], reply.status_code)])
        return reply

    def rate(self, replies, judge):
        """Each rating goes to the replica that did not answer the request."""

        def send(reply):
            (other,) = (replica for replica in self.replicas if not reply.url.startswith(f"{replica.url}/"))
            rating = {"id": reply.headers["X-Request-ID"], "rating": "good" if judge(reply) else "bad"}
            return requests.post(f"{other.url}/v1/feedback", json=rating).status_code

        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(send, replies)) == {200}

    def wait_for(self, champion, canary):
        def follows(replica):
            state = requests.get(f"{replica.url}/v1/versions").json()
            return (state["champion"]["version"], (state["canary"] or {}).get("version")) == (champion, canary)

        wait_until(lambda: all(map(follows, self.replicas)), 60)

    def wait_for_record(self):
        for replica in self.replicas:
            lines = replica.metric('txst_requests_total{route="/invocations"') + replica.metric("txst_ratings_total")
            wait_until(lambda: replica.metric("txst_records_written_total") == lines, 60)  # noqa: B023


def knows(reply):
    return reply.json()["predictions"][0]["knows"]


def version_of(reply):
    return int(reply.headers["X-Txst-Version"])


def test_a_badly_rated_prompt_becomes_the_next_champion_and_a_failing_canary_is_ended(
    code, server, tmp_path, open_page, record_property
):
    team = start_team(tmp_path, code, server, {"record.url": str(tmp_path / "record"), "gate.require_approval": True})
    team.add("first", [1, 2, 3])
    team("run")
    assert "no champion in service" in team("models", "canary", 1, fails=True)
    team("models", "promote", 1)
    with ExitStack() as stack:
        replicas = []
        for name in ("one", "two"):
            (folder := team.root / "reports" / name).mkdir(parents=True)
            replicas.append(stack.enter_context(txst_serve(folder, "--poll-seconds", 1, environment=team.environment)))
        callers = Callers(replicas)

        # "hello" is the most asked, and one harsh rating of one does not outrank many.
        callers.rate([callers.ask(n) for n in range(30)], lambda reply: True)
        callers.rate([callers.ask(n, WANTED) for n in range(12)] + [callers.ask(0, HOSTILE)], knows)
        callers.wait_for_record()
        usage = team.json("usage")
        assert [(row["name"], row["now"]["bad"]) for row in usage["badly_rated"]] == [(WANTED, 12), (HOSTILE, 1)]
        assert (usage["prompts"][0]["name"], usage["total"]["now"]["requests"]) == ("hello", 43)
        printed = team("usage")
        assert printed.index(WANTED) < printed.index("hello") and "\x1b" not in printed
        page = open_page(team.root / "reports" / "usage.html")
        assert page.locator("table").first.locator("bdi").all_text_contents() == [WANTED, HOSTILE]
        assert (page.title(), page.get_by_role("img").count()) == (f"Usage of {tmp_path.name}", 3)
        assert page.get_by_role("img", name="Requests").locator("rect").last.bounding_box()["height"] > 100
        assert all(WANTED not in replica.log.read_text() for replica in replicas)

        assert "no prompt with the id" in team("usage", "adopt", "0" * 12, fails=True)
        team("usage", "adopt", usage["badly_rated"][0]["id"], "--test", "a mosaic")
        params = read_yaml(team.root / "params.yaml")
        assert (params["phrases"], params["test_phrases"]) == ([WANTED], ["a mosaic"])
        assert git.git(team.root, "log", "-1", "--format=%s") == "Adopt 2 prompts from usage"
        team("run")

        team("models", "canary", 2, "--share", SHARE)
        callers.wait_for(champion=1, canary=2)
        assert team.json("models", "canary", "--decide")["decision"]["action"] == "wait"
        replies = [callers.ask(n, WANTED) for n in range(2000)]
        taken = sum(version_of(reply) == 2 for reply in replies)
        record_property("canary's requests of 2,000", taken)
        low, high = binom.interval(0.9999, 2000, SHARE)
        assert low <= taken <= high
        sides = [{version_of(callers.ask(n, key=f"caller {key}")) for n in range(4)} for key in range(30)]
        assert {frozenset(versions) for versions in sides} == {frozenset([1]), frozenset([2])}
        callers.rate(replies[:100], knows)
        callers.wait_for_record()
        assert "--decide would promote it" in team("models", "canary")
        assert "The canary is promoted" in team("models", "canary", "--decide")
        callers.wait_for(champion=2, canary=None)
        assert all(knows(callers.ask(n, WANTED)) for n in range(20)) and not callers.failures

        edit_settings(team.root / "params.yaml", {"fails_every": 5})
        team.commit("params.yaml")
        team("run")
        team("models", "canary", "challenger", "--share", SHARE)
        callers.wait_for(champion=2, canary=3)
        for number in range(400):
            callers.ask(number)
        callers.wait_for_record()
        decided = team.json("models", "canary", "--decide")
        assert (decided["done"], decided["decision"]["findings"]["errors"]) == ("ended", "worse")
        callers.wait_for(champion=2, canary=None)
        assert {version_of(callers.ask(n)) for n in range(50)} == {2}
        assert callers.failures == {("3", 500): decided["evidence"]["canary"]["errors"]}

    assert [(entry["action"], entry["version"]) for entry in team.json("models", "history")] == [
        *(("promote", 1), ("start canary", 2), ("promote", 2), ("start canary", 3), ("end canary", 3))
    ]
    assert "did worse than the champion as a canary" in json.dumps(team.json("models", "show", 3))
    assert "Version 1 is the champion again" in team("models", "rollback")
