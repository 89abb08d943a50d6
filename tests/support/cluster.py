"""Real nodes on one PostgreSQL database, behind a load balancer."""

from contextlib import closing

from orchestra.actions.context import Actions
from orchestra.actions.people import accounts
from orchestra.settings import Settings
from support.fakes.balancer import Balancer
from support.installation import Installation

SECRET_KEY = "the nodes' shared secret"


class Cluster:
    """`url` is the balancer's. `actions` reads and writes the database directly."""

    def __init__(self, folder, database_url, **variables):
        self.balancer = Balancer()
        self.url, self.database_url, self.nodes = self.balancer.url, database_url, []
        self._folder, self._machines = folder, []
        self._variables = {"ORCHESTRA_DATABASE_URL": database_url, "ORCHESTRA_SECRET_KEY": SECRET_KEY} | variables
        self.actions = Actions.open(Settings(data=folder / "test", database_url=database_url, secret_key=SECRET_KEY))

    def machine(self, **variables):
        """An `Installation` with the nodes' settings and a folder of its own, on which nothing runs yet."""
        (folder := self._folder / f"machine-{len(self._machines)}").mkdir()
        self._machines.append(Installation(folder, **self._variables | variables))
        return self._machines[-1]

    def add_node(self, *, with_host=False, **variables):
        self.nodes.append(node := self.machine(**variables).start(*(() if with_host else ("--no-host",))))
        self.balancer.backends.append(node.url)
        return node

    def add_host(self, name, url=None):
        """A real host, which dials the balancer unless told otherwise. Returns its process."""
        token = self.actions.run_from_command(accounts.create_host_token, name)
        machine = self.machine()
        machine.environment = {name: machine.environment[name] for name in ("HOME", "PATH", "ORCHESTRA_DATA")}
        return machine.fork("host", "--server", url or self.url, ORCHESTRA_HOST_TOKEN=token)

    def rows(self, table, **filters):
        return self.actions.database.read_now(lambda db: db.find(table, **filters))

    def close(self):
        with closing(self.balancer), closing(self.actions.database):
            for machine in self._machines:
                machine.close()
