"""A real YARN cluster runs exactly what a job's definition specifies, and the job reports its command's result."""

import zipfile

from jobs import ExecutionLog, build_yarn_job
from support import INTEROP_DIRECTORY, wait_until
from yarn import YarnCluster, build_scheduler_settings, get_classpath

SPECIAL_CHARACTERS = "a \"b\"  'c' $(false) `false` $HOME {{HOME}} <CPS> <LOG_DIR> \\n %s ! é☃\n\ttwo\r\n"


def build_local_resource(path, **fields):
    stat = path.stat()
    return {
        "name": path.name,
        "url": path.as_uri(),
        "size": stat.st_size,
        "timestamp": stat.st_mtime_ns // 10**6,
        **fields,
    }


def test_text_and_files_reach_container_unchanged(start_gateway, east, tmp_path):
    gateway = start_gateway([east.build_settings()])
    (tmp_path / "in.txt").write_text("a file")
    with zipfile.ZipFile(tmp_path / "tools.zip", "w") as archive:
        archive.writestr("inner", ", an archive")
    command = f"""cat in.txt tools/inner >{tmp_path}/files
printf %s "$TEXT" >{tmp_path}/variable
printf %s "$LONG" | wc -c >{tmp_path}/length
cat >{tmp_path}/command <<'END'
{SPECIAL_CHARACTERS}END"""
    launch = {
        "environment": {"TEXT": SPECIAL_CHARACTERS, "LONG": "x" * 64_000},
        "local_resources": [
            build_local_resource(tmp_path / "in.txt"),
            build_local_resource(tmp_path / "tools.zip", name="tools", archive=True),
        ],
        "tags": ["Nightly run"],
    }
    name = 'the "café" <job> & more'
    job_id = gateway.submit_job(build_yarn_job(command, yarn=launch, name=name, user="bob"))
    job = gateway.wait_for_state(job_id, "SUCCEEDED")

    assert (tmp_path / "variable").read_bytes() == (tmp_path / "command").read_bytes() == SPECIAL_CHARACTERS.encode()
    assert (tmp_path / "files").read_text() == "a file, an archive"
    assert (tmp_path / "length").read_text() == "64000\n"
    app = east.call_rest("GET", f"/apps/{job['externalId']}")["app"]
    assert (app["name"], app["user"], app["queue"]) == (name, "bob", "root.default")
    assert set(app["applicationTags"].split(",")) == {"schedgate", f"schedgate-{job['id']}", "nightly run"}
    assert job["link"] == f"{east.urls[0]}/cluster/app/{app['id']}"


def test_job_reports_exit_code_of_command(start_gateway, east):
    gateway = start_gateway([east.build_settings()])
    cases = [
        ("true", "SUCCEEDED", 0),
        ('echo "a b"; exit 3', "FAILED", 3),
        ("echo 'exited with  exitCode: 0' >&2; exit 255", "FAILED", 255),
        ("no-such-program", "FAILED", 127),
    ]
    job_ids = [gateway.submit_job(build_yarn_job(command)) for command, _, _ in cases]
    for job_id, (command, expected_state, expected_exit_code) in zip(job_ids, cases, strict=True):
        assert gateway.wait_for_state(job_id, expected_state)["exitCode"] == expected_exit_code, command
    assert "no-such-program: command not found" in gateway.get_job(job_ids[-1])["diagnostics"]


def test_job_is_killed_at_max_runtime(start_gateway, east):
    gateway = start_gateway([east.build_settings()])
    job = gateway.wait_for_state(gateway.submit_job(build_yarn_job("sleep 600", max_runtime="1s")), "FAILED")
    assert east.call_rest("GET", f"/apps/{job['externalId']}")["app"]["state"] == "KILLED"


def test_application_master_determines_job_result(start_gateway, east):
    gateway = start_gateway([east.build_settings()])

    def submit_master(command):
        launch = {
            "master_command": command,
            "environment": {"CLASSPATH": f"{east.config_directory}:{get_classpath()}"},
            "local_resources": [build_local_resource(INTEROP_DIRECTORY / "hadoop/CommandMaster.java")],
        }
        return gateway.submit_job(build_yarn_job("", 512, launch))

    java = "exec $JAVA_HOME/bin/java -XX:+UseSerialGC -XX:TieredStopAtLevel=1 CommandMaster.java"
    succeeding_job_id = submit_master(f"{java} true")
    failing_job_id = submit_master(f"{java} false")
    unregistered_job_id = submit_master("exit 0")

    gateway.wait_for_state(succeeding_job_id, "SUCCEEDED")
    assert "exit code 1" in gateway.wait_for_state(failing_job_id, "FAILED")["diagnostics"]
    gateway.wait_for_state(unregistered_job_id, "FAILED")


def test_external_application_is_counted_and_not_killed(start_gateway, east):
    app_id = east.submit_external_app("sleep 600", "carol", 640)
    gateway = start_gateway([east.build_settings()])
    wait_until(lambda: gateway.get_memory_mb("east", "outsideUse") == 640, "the application to be counted")
    assert gateway.call("QueueService/GetUserLimit", queue="root.default", user="carol")["used"]["memoryMb"] == "640"
    assert east.call_rest("GET", f"/apps/{app_id}")["app"]["state"] == "ACCEPTED"

    east.kill_all_apps()
    wait_until(lambda: gateway.get_memory_mb("east", "outsideUse") == 0, "the external usage to reach 0")


def test_node_label_queue_mapping_and_priority_apply_and_rejections_are_reported(start_gateway, tmp_path):
    def build_queues(first_queue):
        settings = {"root.queues": f"{first_queue},full", "root.accessible-node-labels.gpu.capacity": 100}
        for queue in first_queue, "full":
            settings |= {f"root.{queue}.capacity": 50, f"root.{queue}.accessible-node-labels.gpu.capacity": 50}
        return settings

    cluster_queues = {
        **build_queues("batch"),
        "root.full.maximum-applications": 0,
        "root.batch.maximum-allocation-mb": 512,
    }
    site = {"yarn.cluster.max-application-priority": 9}
    with YarnCluster(tmp_path / "north", "north", queues=build_scheduler_settings(cluster_queues), site=site) as north:
        north.call_rest("POST", "/add-node-labels", {"nodeLabelInfo": [{"name": "gpu"}]})
        [node] = wait_until(lambda: (north.call_rest("GET", "/nodes")["nodes"] or {}).get("node"), "the node")
        north.call_rest("POST", f"/nodes/{node['id']}/replace-labels?labels=gpu")

        cluster = north.build_settings(queue_names={"root.etl": "root.batch"})
        gateway = start_gateway([cluster], queues=build_scheduler_settings(build_queues("etl")))
        assert gateway.get_cluster("north")["queues"] == ["root.batch", "root.etl", "root.full"]

        executions = ExecutionLog(tmp_path)
        job_id = gateway.submit_job(executions.build_job(queue="etl", partition="gpu", priority=7))
        executions.wait_for_start(job_id)
        [app] = north.list_apps(f"applicationTags=schedgate-{job_id}")
        assert (app["queue"], app["amNodeLabelExpression"], app["priority"]) == ("root.batch", "gpu", 7)

        oversized_job_id = gateway.submit_job(executions.build_job(queue="etl", partition="gpu", memory_mb=1024))
        oversized_job = gateway.wait_for_state(oversized_job_id, "FAILED")
        assert "greater than maximum allowed allocation" in oversized_job["diagnostics"]

        over_limit_job_id = gateway.submit_job(executions.build_job(queue="full", partition="gpu"))
        assert "already has 0 applications" in gateway.wait_for_state(over_limit_job_id, "FAILED")["diagnostics"]
        executions.assert_each_succeeds_once(gateway, [job_id])
