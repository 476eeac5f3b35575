"""Sources go only for an output that has as many replicas as they ask for."""

import re
import subprocess
from contextlib import ExitStack

import pytest

from clusters import (
    FILES_PER_LEAF,
    QUICK_STARTS,
    append_settings,
    assert_compacted,
    fill,
    keep_a_datanode_busy,
    new_table,
    options,
    own_cluster,
    proxied,
    wait_for,
)
from warehouse import HdfsTable, counts

# A DataNode counts as dead after twice this many milliseconds and ten heartbeats.
RECHECK = "dfs.namenode.heartbeat.recheck-interval"
SOON, NEVER = "500", "3600000"
# A DataNode on the writer's own host would get its blocks however busy it was.
REMOTE_WRITER = {"dfs.namenode.block-placement-policy.default.prefer-local-node": "false"}
LEAVES = 2
IMPATIENT = "--timeout", "5s", "--retry-for", "10s"
CALL = re.compile(rb"\n.(\w+)\x12.org\.apache\.hadoop\.hdfs\.protocol\.ClientProtocol\x18\x01", re.DOTALL)


@pytest.fixture(scope="module")
def cluster():
    # The NameNode looks for dead DataNodes as often as it was told at its start.
    with own_cluster(*options({RECHECK: SOON} | REMOTE_WRITER), *QUICK_STARTS) as cluster:
        yield cluster


def set_recheck_interval(cluster, milliseconds):
    append_settings(cluster.spec.conf, {RECHECK: milliseconds})
    reconfig = "hdfs", "dfsadmin", "-reconfig", "namenode", cluster.spec.address("namenode", "rpc")
    cluster.script(*reconfig, "start")
    wait_for(lambda: f'To: "{milliseconds}"' in cluster.script(*reconfig, "status"))


def dead_datanodes(table):
    return table.hdfs.jmx("FSNamesystemState")["NumDeadDataNodes"]


def fewest_replicas(table):
    paths = (f"{table.path}/{name}" for name in table.hdfs.files(table.path))
    return min(len(block["locations"]) for path in paths for block in table.hdfs.blocks(path))


def assert_sources_stay(table):
    untouched = table.identities()
    for swap in ("atomic", "rename"):
        result = table.compact("--swap", swap, *IMPATIENT, code=1)
        assert counts(result) == (0, 0, LEAVES * FILES_PER_LEAF)
        errors = result["errors"]
        assert errors and all("live replicas" in error for error in errors), "\n".join(errors)
        assert table.identities() == untouched
    return errors


def erasure_coded(table):
    table.hdfs.mkdirs(table.path)
    table.hdfs.call("PUT", "SETECPOLICY", table.path, ecpolicy="XOR-2-1-1024k")
    return table


def test_a_busy_datanode_gets_its_replica_all_the_same(smallfiles, tmp_path, cluster, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", cluster.env["HADOOP_CONF_DIR"])
    table = fill(new_table(smallfiles, tmp_path, cluster), LEAVES)
    with ExitStack() as busy:
        keep_a_datanode_busy(cluster, table, busy)
        assert "asking for more DataNodes" in table.text("--verbose").stderr
    assert_compacted(table)


def test_a_busy_datanode_gets_its_parity_all_the_same(smallfiles, tmp_path, cluster, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", cluster.env["HADOOP_CONF_DIR"])
    table = fill(erasure_coded(new_table(smallfiles, tmp_path, cluster)), leaves=12)
    with ExitStack() as busy:
        keep_a_datanode_busy(cluster, table, busy)
        assert "busy DataNodes were left out" in table.text("--swap", "rename", "--verbose").stderr
    assert_compacted(table)


def test_a_parity_waits_for_a_busy_datanode_that_holds_no_source(smallfiles, tmp_path, cluster, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", cluster.env["HADOOP_CONF_DIR"])
    table = erasure_coded(new_table(smallfiles, tmp_path, cluster))
    with ExitStack() as busy:
        keep_a_datanode_busy(cluster, table, busy)
        command = [smallfiles.binary, "compact", fill(table, leaves=1).url, "--swap", "rename", "--verbose"]
        # The wait has an end, for a cluster that has no such DataNode.
        errors = table.compact("--swap", "rename", *IMPATIENT, code=1)["errors"]
        assert len(errors) == 1 and "1 live erasure-coded parts of the 2" in errors[0]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
            assert any("busy DataNodes were left out" in line for line in run.stderr)
            busy.close()
            log = run.stderr.read()
    assert run.returncode == 0, log
    assert_compacted(table)


def test_with_two_of_three_datanodes_stopped_the_sources_stay(smallfiles, tmp_path, cluster, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", cluster.env["HADOOP_CONF_DIR"])
    table = fill(new_table(smallfiles, tmp_path, cluster), LEAVES)
    (tmp_path / "expendable").mkdir()
    expendable = fill(new_table(smallfiles, tmp_path / "expendable", cluster), LEAVES)
    # A source that began without a busy DataNode might be on the two that stop, and on no other.
    wait_for(lambda: fewest_replicas(table) == fewest_replicas(expendable) == 3)
    set_recheck_interval(cluster, NEVER)
    for datanode in ("datanode2", "datanode3"):
        cluster.script("stop", datanode)
    assert_sources_stay(table)
    assert dead_datanodes(table) == 0

    set_recheck_interval(cluster, SOON)
    wait_for(lambda: dead_datanodes(table) == 2)
    assert_sources_stay(table)

    # To the superuser, the cluster now looks as if it had never had more than one DataNode.
    set_recheck_interval(cluster, NEVER)
    cluster.script("restart", "namenode")
    wait_for(lambda: table.hdfs.jmx("FSNamesystemState")["NumLiveDataNodes"] == 1)
    cluster.script("hdfs", "dfsadmin", "-safemode", "leave")
    assert dead_datanodes(table) == 0
    errors = assert_sources_stay(table)
    assert all("when they are back" in error and "--min-replicas" in error for error in errors)
    assert counts(expendable.compact("--min-replicas", "1")) == (LEAVES * FILES_PER_LEAF, LEAVES, 0)
    assert_compacted(expendable)

    cluster.mend()
    assert counts(table.compact()) == (LEAVES * FILES_PER_LEAF, LEAVES, 0)
    assert_compacted(table)


def calls_about_replicas(smallfiles, hdfs, table, leaves):
    sent = []
    path = fill(table, leaves).path
    with proxied(hdfs.rpc_url, sent=sent) as rpc:
        assert counts(smallfiles.json("compact", rpc + path)) == (leaves * FILES_PER_LEAF, leaves, 0)
    parts = [part for requests in sent for part in CALL.split(bytes(requests))[1:]]
    calls = list(zip(parts[::2], parts[1::2], strict=True))
    about_datanodes = [name for name, _ in calls if name.startswith((b"getDatanode", b"getFsStats"))]
    # A listing of one file gives its replicas.
    about_staged_files = [name for name, request in calls if name == b"getListing" and b".tmp" in request]
    assert len(about_staged_files) >= leaves
    return len(about_staged_files) + len(about_datanodes)


def test_with_all_datanodes_alive_the_check_takes_at_most_two_calls_a_group(smallfiles, tmp_path, hdfs, hdfs_dir):
    leaves, counted = 3, []
    # A file closes once one DataNode has reported it. If another's report is late, the run rightly asks again.
    while len(counted) < 10 and all(calls > 2 * leaves for calls in counted):
        scratch = tmp_path / str(len(counted))
        scratch.mkdir()
        table = HdfsTable(smallfiles, scratch, hdfs, f"{hdfs_dir}/{scratch.name}")
        counted.append(calls_about_replicas(smallfiles, hdfs, table, leaves))
    assert counted[-1] <= 2 * leaves, counted
