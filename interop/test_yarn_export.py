"""A real ResourceManager computes the gateway's capacities and limits from an exported capacity-scheduler.xml."""

import pytest

from support import run_schedgate, wait_until
from yarn import YarnCluster, build_scheduler_settings

BASE_QUEUES = {
    "root.queues": "default,prod",
    "root.default.capacity": 50,
    "root.prod.capacity": 50,
    "root.prod.queues": "etl,web",
    "root.prod.etl.capacity": "1w",
    "root.prod.web.capacity": "1w",
    "root.prod.web.maximum-applications": 7,
}
UPDATES = [
    "root.default capacity=30 maximum-capacity=45 root.prod capacity=70",
    "root.prod queues=etl,web,ml root.prod.ml capacity=2w minimum-user-limit-percent=25",
    "root.prod.etl capacity=5w user-limit-factor=1.5 mode=observe --for 1h",
    "root.prod.web maximum-applications=",
]


def list_yarn_queues(parent):
    for queue in parent.get("queues", {}).get("queue", []):
        yield queue
        yield from list_yarn_queues(queue)


def test_resource_manager_computes_same_capacities_and_limits_from_export(start_gateway, tmp_path):
    clusters = [{"id": "east", "capacity": "memory=40g, vcores=16"}]
    gateway = start_gateway(clusters, queues=build_scheduler_settings(BASE_QUEUES))
    for arguments in UPDATES:
        result = run_schedgate("queues", "set", *arguments.split(), SCHEDGATE_SERVER=gateway.address)
        assert result.returncode == 0, result
    export = run_schedgate("queues", "export", SCHEDGATE_SERVER=gateway.address)
    assert export.returncode == 0, export

    yarn = YarnCluster(tmp_path / "yarn", "yarn", memory_mb=40 * 1024, stock=True)
    (yarn.resource_managers[0].config_directory / "capacity-scheduler.xml").write_text(export.stdout)

    def find_queues_with_capacity():
        queues = list(list_yarn_queues(yarn.call_rest("GET", "/scheduler")["scheduler"]["schedulerInfo"]))
        return queues if all(queue["minEffectiveCapacity"]["memory"] for queue in queues) else []

    with yarn:
        yarn_queues = wait_until(find_queues_with_capacity, "a nonzero capacity in every queue")

    queues = {queue["path"]: queue for queue in gateway.call("QueueService/ListQueues")["queues"]}
    assert {"root", *(queue["queuePath"] for queue in yarn_queues)} == queues.keys()
    assert len(queues) == 6

    for yarn_queue in yarn_queues:
        queue = queues[yarn_queue["queuePath"]]
        partition = queue["partitions"][0]
        assert partition["absoluteCapacity"] * 100 == pytest.approx(yarn_queue["absoluteCapacity"]), queue
        for field, yarn_field in [("effectiveMin", "minEffectiveCapacity"), ("effectiveMax", "maxEffectiveCapacity")]:
            assert int(partition[field]["memoryMb"]) == yarn_queue[yarn_field]["memory"], queue
            assert float(partition[field].get("vcores", 0)) == yarn_queue[yarn_field]["vCores"], queue

        if queue.get("leaf"):
            assert int(queue["maxApplications"]) == yarn_queue["maxApplications"], queue
            assert int(queue["maxApplicationsPerUser"]) == yarn_queue["maxApplicationsPerUser"], queue
            assert queue["minimumUserLimitPercent"] == yarn_queue["userLimit"], queue
            assert queue["userLimitFactor"] == yarn_queue["userLimitFactor"], queue
