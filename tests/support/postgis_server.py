"""A PostGIS server for tests and benchmarks."""

import os
import subprocess
import tempfile
from contextlib import contextmanager


@contextmanager
def postgis_server():
    """Yield a cursor and the address. It listens only on a socket in a temporary folder."""
    import psycopg2

    with tempfile.TemporaryDirectory() as folder:
        # PostgreSQL refuses to run as root, and needs only to believe that it does not.
        as_user = (
            ["unshare", "--user", "--map-user=1", "--map-group=1"] if os.geteuid() == 0 else []
        )

        def control(*arguments):
            command = [*as_user, "pg_ctl", "--silent", "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True)

        control(
            "init", "-o", "--username=tester --auth=trust --encoding=UTF8 --no-locale --no-sync"
        )
        control("start", "-l", f"{folder}/log", "-o", f"-k {folder} -h '' -F")
        try:
            database = psycopg2.connect(host=folder, user="tester", dbname="postgres")
            database.autocommit = True
            (cursor := database.cursor()).execute("CREATE EXTENSION postgis")
            yield cursor, f"dbname='postgres' host='{folder}' user='tester'"
            database.close()
        finally:
            control("stop", "-m", "immediate")
