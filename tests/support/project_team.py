"""What a team with a private repository has around a real installation: its remote, GitHub, and hosts of its own."""

from contextlib import closing, contextmanager

from support.fakes.git_server import TOKEN, GitServer, Origin
from support.fakes.github_api import GitHubApi
from support.installation import eventually


class RemoteHost:
    """`orchestra host` in a process and a data folder of its own. It starts again with the same id."""

    def __init__(self, installation, admin, name, data):
        self.data, self.process = data, None
        self._installation, self._token = installation, admin.post("/hosts", name=name)["token"]

    def start(self, **variables):
        variables |= {"ORCHESTRA_HOST_TOKEN": self._token, "ORCHESTRA_DATA": str(self.data)}
        with self.data.with_suffix(".log").open("a") as log:
            self.process = self._installation.spawn("host", "--server", self._installation.url, output=log, **variables)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()


class Team:
    def __init__(self, admin, origin, remote, github):
        self.admin, self.origin, self.remote, self.github = admin, origin, remote, github

    def register(self, name, *, on_github=False, **fields):
        api = self.github.url if on_github else None
        return self.admin.post(
            "/projects", name=name, source=self.remote.source, credential=TOKEN, github_api=api, **fields
        )

    def card(self, channel):
        """Waits for the one approval that is pending."""

        def pending():
            is_over = all(turn["ended_at"] for turn in self.admin.turns(channel))
            cards = [card for card in self.admin.items(f"/channels/{channel}/approvals") if card["state"] == "pending"]
            assert cards or not is_over, self.admin.transcript(channel)
            return cards

        [card] = eventually(pending)
        return card

    def accept(self, channel):
        self.admin.post(f"/approvals/{self.card(channel)['id']}", decision="accept")

    def workspace(self, channel):
        return self.admin.get(f"/channels/{channel}/workspace")

    def results(self, channel, turn):
        return [call["result"] for call in self.admin.items(f"/channels/{channel}/turns/{turn['id']}/calls")]

    def notes(self, channel):
        return [text for author, text in self.admin.transcript(channel) if author == "system"]


@contextmanager
def team_of(admin, folder, files=None):
    origin = Origin(folder, files)
    with closing(GitServer(folder)) as remote, closing(GitHubApi(origin)) as github:
        yield Team(admin, origin, remote, github)
